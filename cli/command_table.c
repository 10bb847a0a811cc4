#include "cli/command_table.h"

const Command commands[] = {
    {"train", FOR_TRAIN, "-c NET.ini [FLAGS]", "Train a net, or resume a run", 0, 0, command_train},
    {"test", FOR_TEST, "[-c NET.ini] -w WEIGHTS [FLAGS]", "Evaluate every test record once", 0, 0, command_test},
    {"predict", FOR_PREDICT, "[-c NET.ini] -w WEIGHTS [FLAGS] FILE...", "Give the best classes for image files", 1,
     SIZE_MAX, command_predict},
    {"time", FOR_TIME, "-c NET.ini [FLAGS]", "Time whole steps and each layer on a random batch", 0, 0, command_time},
    {"check", FOR_CHECK, "-c NET.ini [FLAGS]", "Show the layers and the memory plan, and read all the data", 0, 0,
     command_check},
    {"import", FOR_IMPORT, "FILE [-o NET.ini]", "Make a config from a Caffe prototxt or Leela Zero weights", 1, 1,
     command_import},
    {"export", FOR_EXPORT, "[-c NET.ini] -w WEIGHTS --format leelaz|caffe|onnx -o FILE",
     "Write the weights for another program", 0, 0, command_export},
    {"devices", FOR_DEVICES, "[--self-test] [FLAGS]", "Show the CPU, the GPUs and their libraries, or test one", 0, 0,
     command_devices},
    {"pack", FOR_PACK, "FOLDER_OR_LIST -o DB [FLAGS]", "Pack images into an LMDB database that Caffe reads too", 1, 1,
     command_pack},
    {0},
};
