ALTER TABLE reservation_records
    ADD unshipped  BOOLEAN NOT NULL DEFAULT FALSE COMMENT 'it has committed units, and is not pruned',
    ADD amended_at DATETIME(6) NULL COMMENT 'of its last shipment or cancellation; updated_at stays that of its claim',
    ALGORITHM = INSTANT;
