// A batch's targets, as the heads of a net see them.
#pragma once

#include "net/net.h"

// NULL if the head compares with a layer, or the batch lacks its target.
const TargetFormat *target_format(const Net *net, const Layer *head, const BatchLayout *layout);
// The part of net_check_layout that applies to a batch without targets.
bool check_data_shape(const Net *net, const BatchLayout *layout, Error *error);
// The same name in static storage, or "" if no head can ask for it.
const char *target_lasting_name(const char *name);

// Whether such batches suit the net: the shape, and each target's presence and width. plan_create checks this too.
bool net_check_layout(const Net *net, const BatchLayout *layout, Error *error);
// For each head, how many of the first `valid` records of a batch in host memory are not ignored; with
// `own_mean`, all of them. A softmax loss with class weights counts each as its label_weight. A head that works per
// pixel counts pixels in the same way, unless it has `counts_records`.
void net_count_records(const Net *net, const BatchLayout *layout, const void *batch, size_t valid,
                       double counts[MAX_HEADS]);
// StepState.loss_scales[head], from that count summed over the ranks.
float net_loss_scale(const Net *net, size_t head, double count);
