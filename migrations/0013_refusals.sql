-- Reserves that were refused a moment ago. A duplicate that arrives late gets the same answer.
CREATE TABLE reservation_refusals (
    id         BINARY(16) NOT NULL COMMENT 'the start of the SHA-256 of the reservation id and its cart',
    shortages  JSON NOT NULL,
    created_at DATETIME(6) NOT NULL COMMENT 'UTC',
    PRIMARY KEY (id),
    KEY by_age (created_at)
) ENGINE = InnoDB;
