"""An OGP client and region on Linden Lab's `llsd`, which share no code with Gridward."""
