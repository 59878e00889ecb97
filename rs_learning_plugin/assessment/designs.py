"""What a user can say of how a sample was drawn."""

FROM_FIELDS, RANDOM, STRATIFIED = "auto", "random", "stratified"
DESIGNS = {
    FROM_FIELDS: "as the sample's fields stratum and strat_area say; without them, no intervals",
    RANDOM: "at random, or on a regular grid, over the whole map",
    STRATIFIED: "at random within each class of this map",
}
