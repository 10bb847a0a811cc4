// The text of the config that `ctrain init` writes.
#pragma once

#include "cli/init/draft.h"

// The caller frees it. NULL if memory ran out.
char *config_writer_text(const ConfigDraft *draft);
