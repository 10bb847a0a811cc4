#include "trainer/segment/image_group.h"

#include "base/threads.h"

#include <stdatomic.h>

// A group ends once it has so many pixels. An image that has a share of them gives its memory back afterwards.
enum { GROUP_PIXELS = 1 << 22, KEPT_PIXELS = GROUP_PIXELS / GROUP_IMAGES };

typedef struct {
    ImageGroup *group;
    size_t available;
    atomic_size_t next, pixels;
    ReadResult results[GROUP_IMAGES];
    pthread_mutex_t lock;
    size_t failed; // the first place that has, or `available`
    Error *error;
} Job;

static size_t image_pixels(const WholeImage *image) {
    return max_size(image->own_size.h * image->own_size.w, shape_pixels(image->format.shape));
}

static void read_share(void *context, size_t thread, size_t share) {
    (void)thread, (void)share;
    Job *job = context;
    ImageGroup *group = job->group;
    for (size_t i; job->pixels < GROUP_PIXELS && (i = job->next++) < job->available;) {
        Error error;
        job->results[i] = group->read(group->context, i, &group->workspaces[i], &group->images[i], &error);
        if (job->results[i] == READ_OK)
            job->pixels += image_pixels(&group->images[i]);
        pthread_mutex_lock(&job->lock);
        if (job->results[i] == READ_FAILED && i < job->failed) {
            job->failed = i;
            *job->error = error;
        }
        pthread_mutex_unlock(&job->lock);
    }
}

bool image_group_read(ImageGroup *group, size_t available, Error *error) {
    for (size_t i = 0; i < group->count; i++)
        if (image_pixels(&group->images[i]) > KEPT_PIXELS)
            workspace_free(&group->workspaces[group->places[i]]);
    available = min_size(available, GROUP_IMAGES);
    Job job = {group, available, .lock = PTHREAD_MUTEX_INITIALIZER, .failed = available, .error = error};
    // One thread starts, and goes on after a large image, so that two such are seldom in memory at once.
    const size_t room = group->largest ? GROUP_PIXELS / group->largest : 1;
    const size_t threads = max_size(min_size(min_size(group->threads, available), room), 1);
    run_in_order(&(OrderedWork){threads, threads, read_share, NULL, &job});
    group->taken = min_size(job.next, available);
    group->count = group->largest = 0;
    for (size_t i = 0; i < group->taken; i++)
        if (job.results[i] == READ_OK) {
            group->largest = max_size(group->largest, image_pixels(&group->images[i]));
            group->images[group->count] = group->images[i];
            group->places[group->count++] = i;
        }
    return job.failed == available;
}

void image_group_free(ImageGroup *group) {
    for (size_t i = 0; i < GROUP_IMAGES; i++)
        workspace_free(&group->workspaces[i]);
}
