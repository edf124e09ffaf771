ALTER TABLE reservation_ledger
    MODIFY reason ENUM ('set', 'adjust', 'claim', 'ship', 'cancel') NOT NULL,
    ADD committed BIGINT NOT NULL DEFAULT 0 COMMENT 'the change in committed units; on hand changes by this + delta',
    ALGORITHM = INSTANT;
