"""SQL conditions that several tables share."""

# Its parameters are the fields of Generation.
IN_GENERATION = "workspace = {workspace:String} AND generation = {generation:UInt64}"
