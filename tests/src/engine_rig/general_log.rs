//! What MySQL itself says that it was sent.

use tokio::sync::{Mutex, MutexGuard};

use super::Database;

/// The log is one for the whole server.
static TURN: Mutex<()> = Mutex::const_new(());

pub struct GeneralLog<'d> {
    database: &'d Database,
    _turn: MutexGuard<'static, ()>,
}

impl<'d> GeneralLog<'d> {
    pub async fn start(database: &'d Database) -> Self {
        let _turn = TURN.lock().await;
        database.run("SET GLOBAL log_output = 'TABLE', GLOBAL general_log = ON").await;
        Self { database, _turn }
    }

    /// The kind (`Query`, `Prepare` or `Execute`) and the text of each of the user's statements.
    pub async fn entries(self) -> Vec<(String, String)> {
        self.database.run("SET GLOBAL general_log = OFF").await;
        let select = format!(
            "SELECT command_type, argument FROM mysql.general_log WHERE user_host LIKE '%{}%' \
             AND command_type IN ('Query', 'Prepare', 'Execute')",
            self.database.name
        );
        let rows = self.database.rows(&select).await;
        self.database.run("TRUNCATE mysql.general_log").await;
        // Statements that came in one request are logged one by one, with what parts them.
        let text = |sql: &str| sql.strip_suffix(';').unwrap_or(sql).to_owned();
        rows.into_iter().map(|row| (row[0].clone(), text(&row[1]))).collect()
    }

    /// The statements that ran.
    pub async fn statements(self) -> Vec<String> {
        let entries = self.entries().await.into_iter();
        entries.filter(|(kind, _)| kind != "Prepare").map(|(_, text)| text).collect()
    }
}
