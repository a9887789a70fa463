target_sources(redop PRIVATE create.c folds.c handle.c plugin.c precompile.c source.c)
