target_sources(redop PRIVATE axes.c call.c scatter.c scatter_atomic.c scatter_wide.c segment.c)
