//! The options of the admin interface and of the backends, which the commands share.

use std::path::{Path, PathBuf};

use holdtime_core::settings::ProxySettings;

use super::file::read_text;
use crate::admin::{self, Target, Tls};
use crate::backend::Account;
use crate::error::Error;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Admin interface")]
pub(super) struct AdminArgs {
    /// ProxySQL's admin interface: HOST:PORT (6032 if there is no port), or the path of a socket
    #[arg(long, value_name = "ADDR")]
    admin: Option<String>,

    #[command(flatten)]
    login: LoginArgs,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Admin interface")]
pub(super) struct LoginArgs {
    /// The account on the admin interface. A stats account cannot read settings, pool sizes or the
    /// memory buffer
    #[arg(long, value_name = "NAME", default_value = "admin")]
    admin_user: String,

    /// A file with the admin account's password. Or set HOLDTIME_ADMIN_PASSWORD
    #[arg(long, value_name = "FILE")]
    admin_password_file: Option<PathBuf>,

    /// Whether to use TLS to the admin interface. Without --admin-ca, any certificate is accepted
    #[arg(long, value_enum, value_name = "MODE", default_value_t = TlsMode::Preferred)]
    admin_tls: TlsMode,

    /// Require TLS and a certificate from this authority, such as the proxy's proxysql-ca.pem. The
    /// host name is not checked
    #[arg(long, value_name = "FILE")]
    admin_ca: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum TlsMode {
    /// If the proxy offers it
    Preferred,
    /// Always
    Required,
    /// Never
    Off,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Backends")]
pub(super) struct BackendArgs {
    /// A read-only account on the proxy's backends. It adds the tags of idle holders, and who
    /// blocks whom
    #[arg(long, value_name = "NAME")]
    backend_user: Option<String>,

    /// A file with the backend account's password. Or set HOLDTIME_BACKEND_PASSWORD
    #[arg(long, value_name = "FILE")]
    backend_password_file: Option<PathBuf>,
}

impl AdminArgs {
    pub fn target(&self) -> Result<Option<Target>, Error> {
        self.admin.as_ref().map(|address| self.login.target(address)).transpose()
    }

    pub fn settings(&self) -> Result<Option<ProxySettings>, Error> {
        self.admin.as_ref().map(|address| self.login.settings(address)).transpose()
    }
}

impl LoginArgs {
    /// Those that are in force now.
    pub fn settings(&self, address: &str) -> Result<ProxySettings, Error> {
        let setup = admin::read_setup(&self.target(address)?).map_err(Error::Usage)?;
        let setup = setup.ok_or_else(|| {
            Error::Usage(format!(
                "{} may not read the settings; give an account of admin-admin_credentials",
                self.admin_user
            ))
        })?;
        ProxySettings::from_proxy(&setup).map_err(Error::Usage)
    }

    pub fn target(&self, address: &str) -> Result<Target, Error> {
        let tls = match (&self.admin_ca, self.admin_tls) {
            (Some(_), TlsMode::Off) => {
                return Err(Error::Usage("--admin-ca needs TLS, and --admin-tls is off".into()));
            }
            (Some(ca), _) => Tls::Verified(read_text(ca)?),
            (None, TlsMode::Preferred) => Tls::Preferred,
            (None, TlsMode::Required) => Tls::Required,
            (None, TlsMode::Off) => Tls::Off,
        };
        let file = self.admin_password_file.as_deref();
        let password = password(file, "HOLDTIME_ADMIN_PASSWORD")?;
        let target = Target::new(address, &self.admin_user, &password, &tls);
        let target = target.map_err(|cause| Error::Usage(cause.into()))?;
        if password.is_empty() {
            let source = file.map_or(
                "set HOLDTIME_ADMIN_PASSWORD, or give --admin-password-file".into(),
                |path| format!("{} is empty", path.display()),
            );
            return Err(Error::Usage(format!("--admin needs a password: {source}")));
        }
        Ok(target)
    }
}

impl BackendArgs {
    /// Its password may be empty.
    pub fn account(&self) -> Result<Option<Account>, Error> {
        let Some(user) = self.backend_user.clone() else { return Ok(None) };
        let password =
            password(self.backend_password_file.as_deref(), "HOLDTIME_BACKEND_PASSWORD")?;
        Ok(Some(Account { user, password }))
    }
}

fn password(file: Option<&Path>, variable: &str) -> Result<String, Error> {
    Ok(match file {
        Some(path) => read_text(path)?.trim().to_owned(),
        None => std::env::var_os(variable).unwrap_or_default().to_string_lossy().into_owned(),
    })
}
