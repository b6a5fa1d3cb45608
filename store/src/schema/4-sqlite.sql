-- Whether any resident has worn an item abroad. See items.rs.
CREATE INDEX chosen_scripts_by_item ON chosen_scripts (item);
