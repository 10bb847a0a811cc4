// Slips of the user's that are legal, or whose first error would point elsewhere.
#pragma once

#include "trainer/session.h"

// Replaces the error of a --config that did not parse, if the file is weights or a prototxt. Always false.
bool slips_explain_config(const char *path, Error *error);
// Refuses a section that is neither settings nor a layer, before the keys that it was meant to hold are missed.
bool slips_check_sections(const Config *config, Error *error);
// Warns if the images' `channel_order`, which the config left open, is not the one that --weights expect.
void slips_warn_of_channel_order(const Session *session);
// Warns if the config would feed a checkpoint's weights other values than they were trained on.
void slips_warn_of_normalisation(const Session *session);
// For a resume without --config, before the flags apply: warns if the run's config.ini is not the checkpoint's config.
void slips_warn_of_edited_config(const Session *session);
