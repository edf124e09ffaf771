-- A mysqldump of a database at schema version 7, in mode mirror, whose one process was killed.
-- redis.jsonl has the commands that restore its Redis, with no expiry. Never change either.
-- Their dates were moved: the live hold's deadline into the future, and all others into the past.
CREATE TABLE `reservation_cutover` (
  `name` varbinary(255) NOT NULL,
  `value` mediumblob NOT NULL COMMENT 'JSON; empty counts as absent',
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
INSERT INTO `reservation_cutover` VALUES (0x6375746F7665723A726F73746572,0x5B226375746F7665723A736561743A31383935306466396561623330306365225D);
INSERT INTO `reservation_cutover` VALUES (0x6375746F7665723A736561743A31383935306466396561623330306365,0x7B226174223A22323032302D30312D30315430393A31323A33372E3232303035345A222C226261636B6C6F67223A302C22626568696E645F6D73223A6E756C6C2C2265706F6368223A322C2270726F63657373223A22656E67696E652D312F372F3161373865323333222C22726574656E74696F6E5F73223A3630343830302C2273657175656E6365223A34392C2274616C6C79223A7B22636F70696573223A372C22646966666572656E636573223A7B7D2C226F757461676573223A307D7D);
INSERT INTO `reservation_cutover` VALUES (0x6375746F7665723A737769746368,0x7B2265706F6368223A342C22657261223A322C226D6F6465223A226D6972726F72222C227061757365223A6E756C6C7D);
CREATE TABLE `reservation_ledger` (
  `shop_id` bigint unsigned NOT NULL,
  `inventory_item_id` bigint unsigned NOT NULL,
  `inventory_group_id` bigint unsigned NOT NULL,
  `recorded_at` datetime(6) NOT NULL COMMENT 'UTC',
  `source_id` binary(16) NOT NULL COMMENT 'the reservation of a claim, otherwise the request',
  `reason` enum('set','adjust','claim') COLLATE utf8mb4_0900_bin NOT NULL,
  `request_key` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `delta` bigint NOT NULL,
  `folded` tinyint(1) NOT NULL DEFAULT '0' COMMENT 'counted in reservation_stock.balance',
  PRIMARY KEY (`shop_id`,`inventory_item_id`,`inventory_group_id`,`recorded_at`,`source_id`),
  KEY `by_folded` (`folded`,`shop_id`,`inventory_item_id`,`inventory_group_id`,`delta`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
INSERT INTO `reservation_ledger` VALUES (1,1,1,'2020-01-01 09:12:35.693273',0xB8B842C39CC2A838F8DF12CBD48B7425,'adjust','count',4,1);
INSERT INTO `reservation_ledger` VALUES (1,1,2,'2020-01-01 09:12:35.709736',0x378FA41DBF2C7683DBBE64A7DCB606D1,'adjust','delivery',20,1);
INSERT INTO `reservation_ledger` VALUES (1,1,2,'2020-01-01 09:12:35.784336',0x619C015E68847FA38949911F8A5EF04C,'claim','payment',-2,1);
CREATE TABLE `reservation_migrations` (
  `version` bigint NOT NULL,
  `description` text NOT NULL,
  `installed_on` timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP,
  `success` tinyint(1) NOT NULL,
  `checksum` blob NOT NULL,
  `execution_time` bigint NOT NULL,
  PRIMARY KEY (`version`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
INSERT INTO `reservation_migrations` VALUES (1,'stock','2020-01-01 09:12:33',1,0xA57E0E49D3B214A287B799DCDD4E4C3A89BE25129201D8A8DDA938ABD179DBD8801072E5D6B9E8DB61B3C5CFA5740264,27007247);
INSERT INTO `reservation_migrations` VALUES (2,'units','2020-01-01 09:12:33',1,0x083C6456E6D88328AA79DD3A9BA9310114AB0CA0EBF248DF41CD18F0ACE54D3938EBF228B2629EEAF7D2155A644DAFB5,10555881);
INSERT INTO `reservation_migrations` VALUES (3,'records','2020-01-01 09:12:33',1,0x1F962E5BE10E25F685157DAC4D2C98B357371C0F63B1D4DC4A1563288136376EC37A40E83E740A138538A864125F9DE4,19043564);
INSERT INTO `reservation_migrations` VALUES (4,'reserved quantities','2020-01-01 09:12:33',1,0xEC83E25C9CD8FE68058359A3AEC8B1422C9985E568AA23B0FE5C01DF02424498480CAB280A1132E85C30428C7B1290E0,9526299);
INSERT INTO `reservation_migrations` VALUES (5,'ledger','2020-01-01 09:12:33',1,0x12E412F4249B4299778FDDE6A595F577439693632316F7C71A6952F1D6A9AAA3D156F76D4B25C0CA5AAF8E01E27E94C8,13467535);
INSERT INTO `reservation_migrations` VALUES (6,'requests','2020-01-01 09:12:33',1,0xBA11F1DC515F5344AA8432433152579CDD6FF02F99534064913FC44681FB57A9003EC961D130E6740C62280691C37DCA,11550862);
INSERT INTO `reservation_migrations` VALUES (7,'cutover','2020-01-01 09:12:33',1,0x25AFDCC446E9F422BD2AD3589F86F3FFBF909B944CFAA05F02BACBD88D26860C86CCF46C7F94CEC318BAFCF71962946C,12866030);
CREATE TABLE `reservation_records` (
  `id` binary(16) NOT NULL COMMENT 'the start of the SHA-256 of reserve:<shop_id>:<key>',
  `shop_id` bigint unsigned NOT NULL,
  `reservation_key` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `state` enum('held','claimed','released','expired','revoked') COLLATE utf8mb4_0900_bin NOT NULL,
  `cart` json NOT NULL COMMENT 'what was asked for',
  `allocations` json NOT NULL COMMENT 'what was given, and how much of it was claimed',
  `created_at` datetime(6) NOT NULL COMMENT 'UTC, as are the others',
  `updated_at` datetime(6) NOT NULL,
  `expires_at` datetime(6) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `by_deadline` (`state`,`expires_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
INSERT INTO `reservation_records` VALUES (0x3083F3875295BF825D3924E3D4191BE0,1,'held é😀','held','{\"lines\": [{\"item\": 1, \"split\": true, \"quantity\": 6, \"locations\": [1, 2]}], \"ttl_ms\": 3600000}','[{\"item\": 1, \"claimed\": 0, \"location\": 1, \"quantity\": 4}, {\"item\": 1, \"claimed\": 0, \"location\": 2, \"quantity\": 2}]','2020-01-01 09:12:35.726962','2020-01-01 09:12:35.729741','2200-01-01 10:12:35.726962');
INSERT INTO `reservation_records` VALUES (0x556BAE1A68A4C7C84E1E555818E6767D,1,'released','released','{\"lines\": [{\"item\": 1, \"split\": true, \"quantity\": 1, \"locations\": [1, 2]}], \"ttl_ms\": 3600000}','[{\"item\": 1, \"claimed\": 0, \"location\": 2, \"quantity\": 1}]','2020-01-01 09:12:35.765275','2020-01-01 09:12:35.807289','2020-01-01 10:12:35.765275');
INSERT INTO `reservation_records` VALUES (0x619C015E68847FA38949911F8A5EF04C,1,'claimed','claimed','{\"lines\": [{\"item\": 1, \"split\": true, \"quantity\": 3, \"locations\": [1, 2]}], \"ttl_ms\": 3600000}','[{\"item\": 1, \"claimed\": 2, \"location\": 2, \"quantity\": 3}]','2020-01-01 09:12:35.747438','2020-01-01 09:12:35.784336','2020-01-01 10:12:35.747438');
CREATE TABLE `reservation_requests` (
  `id` binary(16) NOT NULL COMMENT 'the start of the SHA-256 of <kind>:<shop_id>:<key>',
  `shop_id` bigint unsigned NOT NULL,
  `fingerprint` binary(16) NOT NULL COMMENT 'of its content',
  `result` json DEFAULT NULL COMMENT 'of a change in stock',
  `created_at` datetime(6) NOT NULL COMMENT 'UTC',
  PRIMARY KEY (`id`),
  KEY `by_age` (`created_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
INSERT INTO `reservation_requests` VALUES (0x378FA41DBF2C7683DBBE64A7DCB606D1,1,0x0D693E535257294AB2AB2EF40120630B,'{\"delta\": 20, \"level\": {\"held\": 0, \"item\": 1, \"on_hand\": 20, \"location\": 2, \"available\": 20}, \"revoked\": []}','2020-01-01 09:12:35.711009');
INSERT INTO `reservation_requests` VALUES (0xA496C58F663A579FA6BF7CF6BF98DA0E,1,0xC91E50D516E2E8B3CE95681AD06A0298,NULL,'2020-01-01 09:12:35.789734');
INSERT INTO `reservation_requests` VALUES (0xB700BCCA5135B61CE65BA2870FA3E571,1,0x522209155FF0AB6CB097D5B31F37CC08,NULL,'2020-01-01 09:12:35.811343');
INSERT INTO `reservation_requests` VALUES (0xB8B842C39CC2A838F8DF12CBD48B7425,1,0xC122BE8997ADC7AE7611ED12C860FA63,'{\"delta\": 4, \"level\": {\"held\": 0, \"item\": 1, \"on_hand\": 4, \"location\": 1, \"available\": 4}, \"revoked\": []}','2020-01-01 09:12:35.694463');
CREATE TABLE `reservation_stock` (
  `shop_id` bigint unsigned NOT NULL,
  `inventory_item_id` bigint unsigned NOT NULL,
  `inventory_group_id` bigint unsigned NOT NULL COMMENT 'the location',
  `balance` bigint NOT NULL DEFAULT '0' COMMENT 'on hand = balance + unfolded ledger entries',
  `headroom` bigint NOT NULL DEFAULT '0' COMMENT 'at least this many units are neither pooled nor held',
  `first_unit_id` bigint NOT NULL DEFAULT '1' COMMENT 'no pool row has a lower id',
  `next_unit_id` bigint NOT NULL DEFAULT '1',
  `pruned_sum` bigint NOT NULL DEFAULT '0' COMMENT 'the sum of pruned ledger entries',
  `pruned_until` datetime(6) DEFAULT NULL COMMENT 'UTC; no later ledger entry was pruned',
  PRIMARY KEY (`shop_id`,`inventory_item_id`,`inventory_group_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
INSERT INTO `reservation_stock` VALUES (1,1,1,4,0,1,5,0,NULL);
INSERT INTO `reservation_stock` VALUES (1,1,2,18,0,7,23,0,NULL);
CREATE TABLE `reservation_units` (
  `shop_id` bigint unsigned NOT NULL,
  `inventory_item_id` bigint unsigned NOT NULL,
  `inventory_group_id` bigint unsigned NOT NULL,
  `id` bigint NOT NULL,
  PRIMARY KEY (`shop_id`,`inventory_item_id`,`inventory_group_id`,`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
INSERT INTO `reservation_units` VALUES (1,1,2,7);
INSERT INTO `reservation_units` VALUES (1,1,2,8);
INSERT INTO `reservation_units` VALUES (1,1,2,9);
INSERT INTO `reservation_units` VALUES (1,1,2,10);
INSERT INTO `reservation_units` VALUES (1,1,2,11);
INSERT INTO `reservation_units` VALUES (1,1,2,12);
INSERT INTO `reservation_units` VALUES (1,1,2,13);
INSERT INTO `reservation_units` VALUES (1,1,2,14);
INSERT INTO `reservation_units` VALUES (1,1,2,15);
INSERT INTO `reservation_units` VALUES (1,1,2,16);
INSERT INTO `reservation_units` VALUES (1,1,2,17);
INSERT INTO `reservation_units` VALUES (1,1,2,18);
INSERT INTO `reservation_units` VALUES (1,1,2,19);
INSERT INTO `reservation_units` VALUES (1,1,2,20);
INSERT INTO `reservation_units` VALUES (1,1,2,21);
INSERT INTO `reservation_units` VALUES (1,1,2,22);
CREATE TABLE `reserved_quantities` (
  `shop_id` bigint unsigned NOT NULL,
  `inventory_item_id` bigint unsigned NOT NULL,
  `inventory_group_id` bigint unsigned NOT NULL,
  `expires_at` datetime(6) NOT NULL COMMENT 'UTC',
  `reservation_id` binary(16) NOT NULL,
  `quantity` int unsigned NOT NULL,
  PRIMARY KEY (`shop_id`,`inventory_item_id`,`inventory_group_id`,`expires_at`,`reservation_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
INSERT INTO `reserved_quantities` VALUES (1,1,1,'2200-01-01 10:12:35.726962',0x3083F3875295BF825D3924E3D4191BE0,4);
INSERT INTO `reserved_quantities` VALUES (1,1,2,'2200-01-01 10:12:35.726962',0x3083F3875295BF825D3924E3D4191BE0,2);
