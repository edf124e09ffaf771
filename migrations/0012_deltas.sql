-- Changes to reservation_stock by transactions that do not have its lock. The sweeper folds them in.
CREATE TABLE reservation_deltas (
    shop_id            BIGINT UNSIGNED NOT NULL,
    inventory_item_id  BIGINT UNSIGNED NOT NULL,
    inventory_group_id BIGINT UNSIGNED NOT NULL,
    id                 BINARY(16) NOT NULL COMMENT 'random',
    returned           BIGINT NOT NULL,
    committed          BIGINT NOT NULL,
    PRIMARY KEY (shop_id, inventory_item_id, inventory_group_id, id)
) ENGINE = InnoDB;
