-- `balance` leaves committed units out, so that a process of an earlier release never sells them.
ALTER TABLE reservation_stock
    ADD committed        BIGINT NOT NULL DEFAULT 0 COMMENT 'paid for and not shipped, with reservation_deltas',
    ADD returned         BIGINT NULL COMMENT 'neither pooled nor held = headroom + returned, with reservation_deltas',
    ADD short            BOOLEAN NOT NULL DEFAULT FALSE COMMENT 'a count left fewer units than were promised',
    ADD counted          BIGINT NULL COMMENT 'on hand just after the last set or adjustment',
    ADD pruned_committed BIGINT NOT NULL DEFAULT 0 COMMENT 'the sum of `committed` in pruned ledger entries',
    ALGORITHM = INSTANT;
