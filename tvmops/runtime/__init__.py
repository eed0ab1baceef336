"""Everything between a public call and a precompiled kernel. Nothing here imports the compiler."""
