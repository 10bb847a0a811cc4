// Reads the next few whole images, on several threads while they are small.
#pragma once

#include "data/whole_images.h"

enum { GROUP_IMAGES = 64 };

// Reads the image with this place in the group. Several threads call it at once.
typedef ReadResult GroupReader(void *context, size_t place, Workspace *workspace, WholeImage *image, Error *error);

// Set the first three members, and zero the rest.
typedef struct {
    GroupReader *read;
    void *context;
    size_t threads;

    WholeImage images[GROUP_IMAGES]; // those that could be read
    size_t places[GROUP_IMAGES];     // of each of them
    size_t count;
    size_t taken; // places, from 0 on, that were tried

    Workspace workspaces[GROUP_IMAGES];
    size_t largest; // pixels of an image in the last group
} ImageGroup;

// Replaces the images by those of one or more of the first `available` places. It fails with the first READ_FAILED.
bool image_group_read(ImageGroup *group, size_t available, Error *error);
void image_group_free(ImageGroup *group);
