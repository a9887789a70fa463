target_sources(redop PRIVATE
    create.c folds.c handle.c names.c outline.c plugin.c precompile.c review.c source.c
    ../host/mean.c)
target_sources(redop_support PRIVATE text.c)
