// Checks for mistakes that would train without an error and ruin the result. A resumed run may keep those that it has.
#pragma once

#include "trainer/run_length.h"
#include "trainer/session.h"

// net.c: refuses a net that has no loss to train by.
bool require_loss(const Session *session, Error *error);
// net.c: mistakes in the layers, which the config alone shows.
bool mistakes_in_net(const Session *session, Error *error);
// net.c: Caffe's weights in a deploy net, where neither says how images were normalised.
bool mistakes_in_deploy_net(const Session *session, Error *error);
// labels.c: targets that do not suit their loss or metric. Call it after data_expect_labels.
bool mistakes_in_labels(const Session *session, Error *error);
// masks.c: the part of that for one loss that works per pixel.
bool mistakes_in_masks(const Session *session, const Layer *loss, Error *error);
// schedule.c: settings of [train]. If `length.records` is 0, what is counted in epochs goes unchecked.
bool mistakes_in_schedule(const Session *session, RunLength length, Error *error);
