//! `migrate`, and what each command says when it cannot start.

use std::path::Path;
use std::process::Command;

use futures_util::future::join_all;
use holdtime_engine::inventory::migrate;
use url::Url;

use crate::rig::throwaway::Throwaway;
use crate::rig::*;

/// What a command says as it exits with 2.
#[track_caller]
fn failure(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
fn assert_says(command: &mut Command, cause: &str) {
    let message = failure(command);
    assert!(message.contains(cause), "{message}");
}

#[tokio::test]
async fn migrating_is_safe_to_repeat_and_to_race() {
    let db = Database::empty().await;
    for command in ["serve", "audit"] {
        assert_says(&mut engine(&db.url, &[command]), "run `holdtime-engine migrate`");
    }
    for result in join_all((0..4).map(|_| migrate(&db.url))).await {
        result.unwrap();
    }
    let again = engine(&db.url, &["migrate"]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&again.stdout), "The schema is up to date.\n");
    assert!(again.status.success());
    assert!(engine(&db.url, &["audit"]).output().unwrap().status.success());
}

#[tokio::test]
async fn a_migration_that_was_cut_off_is_finished() {
    let db = Database::migrated().await;
    // Cut off after their statements ran, and before one did.
    db.run("UPDATE reservation_migrations SET success = FALSE WHERE version > 6; DROP TABLE reservation_deltas").await;
    migrate(&db.url).await.unwrap();
    assert_eq!(db.count("reservation_migrations WHERE NOT success").await, 0);
    assert_eq!(db.count("reservation_deltas").await, 0);
}

#[tokio::test]
async fn a_table_in_the_way_is_named_and_left_alone() {
    let db = Database::empty().await;
    db.run("CREATE TABLE reservation_records (guest TEXT); INSERT INTO reservation_records VALUES ('A')").await;
    assert_says(&mut engine(&db.url, &["migrate"]), "'reservation_records' already exists");
    assert_eq!(db.column("SELECT guest FROM reservation_records").await, ["A"]);
    db.run("RENAME TABLE reservation_records TO bookings").await;
    migrate(&db.url).await.unwrap();
}

#[tokio::test]
async fn a_schema_from_a_later_release_is_usable() {
    let db = Database::migrated().await;
    let later = "INSERT INTO reservation_migrations \
        (version, description, success, checksum, execution_time) VALUES (9999, 'later', TRUE, '', 0)";
    db.run(later).await;
    for command in ["migrate", "audit"] {
        assert!(engine(&db.url, &[command]).output().unwrap().status.success(), "{command}");
    }
}

#[tokio::test]
async fn a_database_that_cannot_be_used_is_explained_without_the_password() {
    let db = Database::migrated().await;
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let changed = |change: &dyn Fn(&mut Url)| {
        let mut url = Url::parse(&db.url).unwrap();
        change(&mut url);
        url.to_string()
    };
    for (url, cause) in [
        (changed(&|url| url.set_password(Some("Secret-wrong")).unwrap()), "Access denied"),
        (changed(&|url| url.set_path("")), "names no database"),
        (format!("mysql://app:Secret-1@127.0.0.1:{closed}/shop"), "refused"),
        (db.url.replace("mysql://", "postgres://"), "must begin with mysql://"),
        ("mysql://app:Secret-1/2@127.0.0.1/shop".to_owned(), "bad database URL"),
    ] {
        for command in ["migrate", "serve", "audit"] {
            let message = failure(&mut engine(&url, &[command]));
            assert!(message.contains(cause) && !message.contains("Secret-"), "{message}");
        }
    }
    let help = engine(&db.url, &["serve", "--help"]).output().unwrap();
    assert!(help.status.success() && !String::from_utf8_lossy(&help.stdout).contains("Secret-"));
}

#[tokio::test]
async fn serve_refuses_settings_that_are_unsafe_or_out_of_range() {
    // Not migrated, so nothing would listen even if a check were missing.
    let db = Database::empty().await;
    let serve = |arguments: &[&str]| engine(&db.url, &[&["serve"], arguments].concat());
    assert_says(&mut serve(&["--listen", "0.0.0.0:0"]), "a token is required");
    for token in ["", "short", "sixteen or more, with spaces"] {
        assert_says(serve(&[]).env("HOLDTIME_ENGINE_TOKEN", token), "16 or more ASCII characters");
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "x".repeat(5000)).unwrap();
    assert_says(serve(&["--token-file"]).arg(file.path()), "4096 bytes");
    assert_says(&mut serve(&["--token-file", "no-such-file"]), "no-such-file: No such file");
    assert_says(&mut serve(&["--pool-cap", "0"]), "the pool cap must be from 1");
    assert_says(&mut serve(&["--ledger-retention", "1h"]), "the ledger retention must be");
    assert_says(&mut serve(&["--replica-url", "replica"]), "the replica's URL");
}

#[tokio::test]
async fn each_command_needs_only_the_privileges_in_the_manual() {
    let db = Database::empty().await;
    let grant = async |privileges: &str| {
        let name = &db.name;
        db.run(&format!("REVOKE ALL ON {name}.* FROM {name}")).await;
        db.run(&format!("GRANT {privileges} ON {name}.* TO {name}")).await;
    };
    grant("CREATE, ALTER, SELECT, INSERT, UPDATE, DELETE").await;
    migrate(&db.url).await.unwrap();
    grant("SELECT, INSERT, UPDATE, DELETE").await;
    crate::statements::do_everything(&db.url).await;
    grant("SELECT").await;
    assert!(engine(&db.url, &["audit"]).output().unwrap().status.success());
}

#[tokio::test]
async fn mariadb_is_refused_by_name_and_left_untouched() {
    let mut server = Throwaway::new();
    let (dir, port) = (server.dir.display().to_string(), server.port);
    std::fs::create_dir_all(format!("{dir}/data/shop")).unwrap();
    let options = format!(
        "--no-defaults --user=root --skip-grant-tables --bind-address=127.0.0.1 --port={port} \
         --datadir={dir}/data --socket={dir}/socket --log-error={dir}/server.log"
    );
    let program = ["/usr/sbin/mariadbd", "/usr/bin/mariadbd"]
        .map(Path::new)
        .into_iter()
        .find(|it| it.exists());
    let Some(program) = program else { return eprintln!("NOT RUN, for want of `mariadbd`") };
    let options = Vec::from_iter(options.split(' ').map(String::from));
    server.start(program, &options, "ready for connections", "Aborting");
    for command in ["migrate", "serve", "audit"] {
        let url = format!("mysql://root@127.0.0.1:{port}/shop");
        assert_says(&mut engine(&url, &[command]), "the server is MariaDB");
    }
    assert_eq!(std::fs::read_dir(format!("{dir}/data/shop")).unwrap().count(), 0);
}
