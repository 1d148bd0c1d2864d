hearth_library(clients PUBLIC hearth_base)
