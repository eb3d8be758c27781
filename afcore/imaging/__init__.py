"""Pictures made from several exposures or views."""
