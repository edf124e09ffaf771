-- Behind a proxy, each transaction locks its connection's row, so that a frozen one can be found.
CREATE TABLE reservation_sessions (
    connection_id    BIGINT UNSIGNED NOT NULL,
    max_idle_seconds INT UNSIGNED NOT NULL,
    PRIMARY KEY (connection_id)
) ENGINE = InnoDB;
