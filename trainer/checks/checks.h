// Mistakes that would train without an error and ruin the result. A resumed run may keep those that it has.
#pragma once

#include "trainer/session.h"

// What the config alone shows.
bool mistakes_in_net(const Session *session, Error *error);
// What shows once the labels have been read. In label_mistakes.c.
bool mistakes_in_labels(const Session *session, Error *error);
// For `predict`: Caffe's weights in a deploy net, neither of which says how images were normalised.
bool mistakes_in_deploy_net(const Session *session, Error *error);
