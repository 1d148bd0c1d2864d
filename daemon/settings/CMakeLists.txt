find_package(tomlplusplus REQUIRED)
hearth_library(settings PUBLIC hearth_clients hearth_engine_api PRIVATE tomlplusplus::tomlplusplus)
