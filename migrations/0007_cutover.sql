-- A cut-over's mode, and what each engine process reports. The legacy store has the same entries.
CREATE TABLE reservation_cutover (
    name  VARBINARY(255) NOT NULL,
    value MEDIUMBLOB NOT NULL COMMENT 'JSON; empty counts as absent',
    PRIMARY KEY (name)
) ENGINE = InnoDB;
