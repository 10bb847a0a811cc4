// The part of a test that runs on the host. It reads each batch's scores back, and works out the metrics over the whole
// set and the Findings. Rank 0 gets all ranks' records in their order, so no figure depends on how they were shared.
#pragma once

#include "data/whole_images.h"
#include "formats/class_map.h"
#include "plan/plan.h"
#include "trainer/judge/findings.h"
#include "trainer/ranks.h"
#include "trainer/session.h"

typedef struct Judge Judge;

// For test batches of this size over all ranks. The findings will list up to `most_wrong` records. Refuses metrics
// that do not suit the data. With masks, SIZE_MAX lists every image, and any other number but 0 keeps a few thumbnails.
// NULL on failure.
Judge *judge_open(const Session *session, size_t batch_size, size_t most_wrong, Error *error);
// Accepts NULL.
void judge_close(Judge *judge);
// Sets the request's outputs, which last as long as the judge.
void judge_request_outputs(const Judge *judge, PlanRequest *request);

// All ranks call these three together.
bool judge_begin(Judge *judge, Error *error);
// After plan_infer of the batch, and before the loader gets it back.
bool judge_add(Judge *judge, Plan *plan, const BatchLayout *layout, const LoadedBatch *batch, Error *error);
// For a net with masks, these two take the place of judge_request_outputs and judge_add. The first gives the heads
// whose inputs' classes the judge needs; heads[0] is net_mask_head. The second takes one of this rank's test images
// with a map for each of those heads, at the image's own size. Ranks may call it different numbers of times.
// A single score is cut at net_threshold for heads[0], and at its own threshold for each other head.
size_t judge_mask_heads(const Judge *judge, const Layer *heads[MAX_HEADS]);
bool judge_add_masks(Judge *judge, const WholeImage *image, const ClassMap *predicted, Error *error);
// Gives each metric over the whole set a tally with a count of 1, or of 0 if it has no figure.
void judge_end(Judge *judge, Tally tallies[MAX_HEADS]);

// Whether the net has a main output of classes or numbers. A map of floats is none.
bool judge_has_findings(const Judge *judge);
// Of the last test, until the next begins. NULL if there are none, as on all ranks but the first.
const Findings *judge_findings(const Judge *judge);
