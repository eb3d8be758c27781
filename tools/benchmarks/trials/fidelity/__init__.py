"""How closely the simulator reproduces real cameras."""
