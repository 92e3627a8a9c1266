"""The stages for object maps. Lengths are in units of the centre noise, unless a name says otherwise."""
