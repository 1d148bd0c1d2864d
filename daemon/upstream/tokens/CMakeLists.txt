hearth_library(token_upstream PUBLIC hearth_upstream hearth_engine_api
  PRIVATE hearth_tokenizer hearth_images PkgConfig::libcurl)
