#include "cli/flags.h"

#include "base/file.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_LONG_CODE = 256, MAX_COMMANDS = 32 }; // getopt's codes for the table's flags lie past all letters

typedef struct {
    Option option;
    const char *value; // its name in the help; NULL for a switch
    const char *key;   // in Command.flags; NULL if that is the name
    char letter;
    bool (*parse)(const char *text, void *member, Error *); // for what no OptionKind reads
} Flag;

static bool parse_setting(const char *text, void *member, Error *error) {
    Words *settings = member;
    const char *equals = strchr(text, '=');
    const char *dot = equals ? memrchr(text, '.', (size_t)(equals - text)) : NULL;
    if (!dot || dot == text || dot + 1 == equals)
        return fail_input(error, "'%s' is not section.key=value; write it like train.momentum=0.95", text);
    settings->items[settings->count++] = text;
    return true;
}

static bool parse_memory_limit(const char *text, void *bytes, Error *error) {
    return bytes_parse(text, bytes, error) &&
           (*(size_t *)bytes > 0 || fail_input(error, "nothing fits in 0 bytes; give a size such as 1500M or 2G"));
}

static bool parse_time(const char *text, void *seconds, Error *error) {
    const Option option = {.name = "time", .kind = OPTION_INTERVAL};
    Interval interval = {0};
    if (!option_parse_value(&option, text, &interval, error) || interval.seconds <= 0)
        return fail_input(error, "'%s' is not a time; give a number with a unit, such as 90s, 45m, 8h or 1h30m", text);
    *(double *)seconds = interval.seconds;
    return true;
}

const char *const rate_scaling_names[] = {"sqrt", "linear", "none", NULL};
static const char *const precisions[] = {"auto", "fp32", "tf32", "bf16", NULL};
static const char *const phases[] = {"train", "test", NULL};
static const char *const orders[] = {"rgb", "bgr", NULL};

#define FLAG(flag_name, flag_kind, member, ...) \
    .option = {.name = flag_name, .kind = flag_kind, .offset = offsetof(Flags, member), __VA_ARGS__}

// In the order of the help. A flag that means different things to different commands has a row and a key for each.
static const Flag table[] = {
    {FLAG("config", OPTION_TEXT, config, .help = "The INI file; optional beside a checkpoint, which holds its own"),
     .value = "FILE", .letter = 'c'},
    {FLAG("weights", OPTION_TEXT, weights, .help = "A checkpoint, or safetensors, .caffemodel or Leela Zero weights"),
     .value = "FILE", .letter = 'w'},
    {FLAG("weights", OPTION_TEXT, weights,
          .help = "A pretrained net: an ONNX model, a checkpoint, or safetensors of a net that ctrain ships"),
     .value = "FILE", .key = "init-weights", .letter = 'w'},
    {FLAG("weights-order", OPTION_CHOICE, weights_order, .choices = orders,
          .help = "The order of colours that --weights were trained on"),
     .value = "rgb|bgr"},
    {FLAG("average", OPTION_BOOL, average, .help = "Use the checkpoint's averaged weights")},
    {FLAG("out", OPTION_TEXT, out, .help = "The run's folder (default: a new one under runs/)"), .value = "DIR",
     .key = "out-folder", .letter = 'o'},
    {FLAG("out", OPTION_TEXT, out, .help = "What to write"), .value = "PATH", .letter = 'o'},
    {FLAG("out", OPTION_TEXT, out, .help = "The config to write (default: net.ini)"), .value = "FILE",
     .key = "init-out", .letter = 'o'},
    {FLAG("force", OPTION_BOOL, force, .help = "Replace a file that this command did not write, or that was edited")},
    {FLAG("resume", OPTION_BOOL, resume,
          .help = "Continue from the newest valid checkpoint in --out, or start if none")},
    {FLAG("data", OPTION_TEXT, data, .help = "Replaces `train` of [data]"), .value = "PATH"},
    {FLAG("data", OPTION_TEXT, tested_data, .help = "The data to test, in place of `test` of [data]"), .value = "PATH",
     .key = "tested-data"},
    {FLAG("test-data", OPTION_TEXT, test_data, .help = "Replaces `test` of [data]"), .value = "PATH"},
    {FLAG("set", OPTION_TEXT, settings, .help = "Replaces or adds a key, or with no value removes it; repeatable"),
     .value = "SECTION.KEY=VALUE", .parse = parse_setting},
    {FLAG("batch-size", OPTION_SIZE, batch_size, .min = 1, .max = MAX_BATCH_SIZE,
          .help = "Samples in a batch; the learning rate is scaled to match"),
     .value = "N", .letter = 'b'},
    {FLAG("lr-scaling", OPTION_CHOICE, lr_scaling, .choices = rate_scaling_names,
          .help = "How --batch-size scales the learning rate (default: sqrt)"),
     .value = "sqrt|linear|none"},
    {FLAG("learning-rate", OPTION_REAL, learning_rate, .max = 1e30,
          .help = "The learning rate; used as given, never scaled"),
     .value = "R"},
    {FLAG("steps", OPTION_SIZE, steps, .max = MAX_STEPS, .help = "Length of the whole run in steps"), .value = "N"},
    {FLAG("steps", OPTION_SIZE, steps, .max = MAX_STEPS, .help = "Steps of the sweep (default: 181)"), .value = "N",
     .key = "sweep-steps"},
    {FLAG("epochs", OPTION_REAL, epochs, .min = 1e-9, .max = 1e9, .help = "Length of the whole run in epochs"),
     .value = "N"},
    {FLAG("start-step", OPTION_SIZE, start_step, .max = MAX_STEPS, .help = "Start at this step of the schedule"),
     .value = "N"},
    {FLAG("stop-at", OPTION_SIZE, stop_at, .min = 1, .max = MAX_STEPS, .help = "Checkpoint and stop after this step"),
     .value = "N"},
    {FLAG("time-limit", OPTION_REAL, time_limit, .help = "Checkpoint and stop after this long, such as 8h"),
     .value = "TIME", .parse = parse_time},
    {FLAG("seed", OPTION_SIZE, seed, .help = "The random seed (default: 1)"), .value = "N"},
    {FLAG("phase", OPTION_CHOICE, phase, .choices = phases, .help = "Time training steps (the default) or inference"),
     .value = "train|test"},
    {FLAG("seconds", OPTION_REAL, seconds, .min = 0.001, .max = 86400, .help = "How long to measure (default: 1)"),
     .value = "S"},
    {FLAG("no-data", OPTION_BOOL, no_data, .help = "Do not read the data")},
    {FLAG("top-k", OPTION_SIZE, top_k, .min = 1, .max = 1e9, .help = "How many classes to show (default: 5)"),
     .value = "N"},
    {FLAG("layer", OPTION_TEXT, layer, .help = "Give this layer's output, such as an embedding"), .value = "NAME"},
    {FLAG("errors", OPTION_TEXT, errors, .help = "List the wrong records in this file, the surest first"),
     .value = "FILE.csv"},
    {FLAG("resize", OPTION_PAIR, resize, .min = 1, .max = 16384, .help = "Store every image at this size"),
     .value = "HxW"},
    {FLAG("no-antialias", OPTION_BOOL, no_antialias,
          .help = "Resize as Caffe's convert_imageset does, without smoothing")},
    {FLAG("channels", OPTION_SIZE, channels, .min = 1, .max = 3,
          .help = "Store grey (1) or colour (3); by default colour if any image has it"),
     .value = "N"},
    {FLAG("max-skipped", OPTION_REAL, max_skipped, .max = 1,
          .help = "The share of the images that may be unreadable (default: 0.01); two are always tolerated"),
     .value = "SHARE"},
    {FLAG("encoded", OPTION_BOOL, encoded, .help = "Store compressed images, not raw pixels")},
    {FLAG("mean", OPTION_TEXT, mean, .help = "Also write the mean image"), .value = "FILE"},
    {FLAG("root", OPTION_TEXT, root, .help = "The folder that a list's paths start from (default: the list's own)"),
     .value = "FOLDER"},
    {FLAG("format", OPTION_TEXT, format, .help = "onnx, caffe, leelaz or safetensors (default: by the file extension)"),
     .value = "FORMAT"},
    {FLAG("shape", OPTION_SHAPE, shape, .help = "The input of an ONNX model (default: its own; 224 for a free side)"),
     .value = "CxHxW"},
    {FLAG("self-test", OPTION_BOOL, self_test, .help = "Check every operation of the device against the reference")},
    {FLAG("device", OPTION_TEXT, device, .help = "Where to compute (default: a usable GPU, else the CPU)"),
     .value = "auto|cpu|cuda[:N]"},
    {FLAG("precision", OPTION_CHOICE, precision, .choices = precisions,
          .help = "Compute precision (default: bf16 on a GPU that has it, else fp32)"),
     .value = "fp32|tf32|bf16"},
    {FLAG("threads", OPTION_SIZE, threads, .min = 1, .max = 1024,
          .help = "Threads to compute on (default: the cores that the process may use)"),
     .value = "N"},
    {FLAG("gpu-memory-fraction", OPTION_REAL, memory_cap.gpu_fraction, .min = 0.001, .max = 1,
          .help = "Cap on the process's share of GPU memory (default: 0.75)"),
     .value = "F"},
    {FLAG("memory-limit", OPTION_SIZE, memory_cap.bytes,
          .help = "The same cap as a size such as 1500M, on either device"),
     .value = "SIZE", .parse = parse_memory_limit},
    {FLAG("deterministic", OPTION_BOOL, deterministic,
          .help = "Use default algorithms without timing them, for repeatable results")},
    {FLAG("rank-timeout", OPTION_REAL, rank_timeout, .help = "How long MPI ranks wait for each other (default: 10m)"),
     .value = "TIME", .parse = parse_time},
    {FLAG("json", OPTION_BOOL, json, .help = "Print the result as JSON")},
    {FLAG("quiet", OPTION_BOOL, quiet, .help = "No messages but errors and warnings"), .letter = 'q'},
    {FLAG("help", OPTION_BOOL, help, .help = "Print this help"), .letter = 'h'},
    {FLAG("version", OPTION_BOOL, version, .help = "Print the version")},
};

static bool has_word(const char *list, const char *word) {
    const size_t length = strlen(word);
    for (const char *at = list; (at = strstr(at, word)); at++)
        if ((at == list || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    return false;
}

static bool takes(const Command *command, const Flag *flag) {
    const char *key = flag->key ? flag->key : flag->option.name;
    return has_word(command->flags, key) || has_word("quiet help version", key);
}

static const Command *find_command(const Command *const *commands, const char *name) {
    while (*commands && strcmp((*commands)->name, name) != 0)
        commands++;
    return *commands;
}

static bool fail_unknown_command(const Command *const *commands, const char *word, Error *error) {
    if (path_ends_with(word, ".ini"))
        return fail_input(error, "'%s' is not a command; to train it, run: ctrain -c %s", word, word);
    const char *names[MAX_COMMANDS];
    size_t count = 0;
    for (; count < MAX_COMMANDS && commands[count]; count++)
        names[count] = commands[count]->name;
    const char *meant = close_name(word, names, count);
    if (!meant)
        return fail_input(error, "unknown command '%s'; `ctrain --help` lists the commands", word);
    return fail_input(error, "unknown command '%s'; did you mean '%s'? `ctrain --help` lists the commands", word,
                      meant);
}

static bool fail_unknown_flag(const Command *command, const char *word, Error *error) {
    char name[64];
    const int length = (int)strcspn(word, "=");
    const int dashes = (int)strspn(word, "-");
    snprintf(name, sizeof name, "%.*s", length - dashes, word + dashes);
    const char *names[LENGTH(table)];
    size_t count = 0;
    bool others_take_it = false, takes_it = false;
    for (const Flag *flag = table; flag < table + LENGTH(table); flag++) {
        const bool same = strcmp(flag->option.name, name) == 0;
        takes_it |= same && takes(command, flag);
        if (!takes(command, flag))
            others_take_it |= same || (dashes == 1 && name[0] && name[0] == flag->letter && !name[1]);
        else if (same && dashes == 2 && word[length])
            return fail_input(error, "--%s takes no value; give it alone", name);
        else
            names[count++] = flag->option.name;
    }
    if (others_take_it && !takes_it)
        return fail_input(error, "`ctrain %s` does not take %.*s; `ctrain %s --help` lists its flags", command->name,
                          length, word, command->name);
    const char *meant = close_name(name, names, count);
    if (!meant)
        return fail_input(error, "unknown flag %.*s; `ctrain %s --help` lists the flags", length, word, command->name);
    return fail_input(error, "unknown flag %.*s; did you mean --%s? `ctrain %s --help` lists the flags", length, word,
                      meant, command->name);
}

// The command's flags as getopt_long wants them.
typedef struct {
    struct option longs[LENGTH(table) + 1];
    char letters[2 * LENGTH(table) + 3];
} GetoptTables;

static void fill_getopt_tables(GetoptTables *tables, const Command *command) {
    *tables = (GetoptTables){.letters = "-:"}; // other words come in order, and missing values are told apart
    struct option *next = tables->longs;
    char *letter = tables->letters + strlen(tables->letters);
    for (size_t i = 0; i < LENGTH(table); i++) {
        const Flag *flag = &table[i];
        if (!takes(command, flag))
            continue;
        *next++ = (struct option){flag->option.name, flag->value ? required_argument : no_argument, NULL,
                                  FIRST_LONG_CODE + (int)i};
        if (flag->letter)
            *letter++ = flag->letter;
        if (flag->letter && flag->value)
            *letter++ = ':';
    }
}

// As in Caffe's -weights, which getopt takes for -w with the value "eights".
static bool lacks_a_dash(const char *word) {
    const size_t length = strcspn(word + 1, "=");
    for (const Flag *flag = table; flag < table + LENGTH(table); flag++)
        if (strlen(flag->option.name) == length && strncmp(word + 1, flag->option.name, length) == 0)
            return true;
    return false;
}

// Abbreviations are refused, since a flag added later would change what they mean.
static const Flag *flag_of_code(const Command *command, int code, const char *word) {
    if (lacks_a_dash(word))
        return NULL;
    if (code >= FIRST_LONG_CODE) {
        const Flag *flag = &table[code - FIRST_LONG_CODE];
        return strcspn(word + 2, "=") == strlen(flag->option.name) ? flag : NULL;
    }
    for (const Flag *flag = table; flag < table + LENGTH(table); flag++)
        if (takes(command, flag) && flag->letter == code)
            return flag;
    return NULL;
}

static bool set_flag(Flags *flags, const Flag *flag, const char *text, Error *error) {
    if (!flag->value)
        text = "true";
    else if (!*text || strncmp(text, "--", 2) == 0)
        return fail_input(error, "--%s needs a value; write --%s %s", flag->option.name, flag->option.name,
                          flag->value);
    const bool ok = flag->parse ? flag->parse(text, (char *)flags + flag->option.offset, error)
                                : option_parse_value(&flag->option, text, flags, error);
    return ok || fail_within(error, "--%s", flag->option.name);
}

// argv[0] is skipped.
static bool parse_words(Flags *flags, int argc, char **argv, Error *error) {
    GetoptTables tables;
    fill_getopt_tables(&tables, flags->command);
    optind = 0;
    for (;;) {
        const char *word = argv[optind ? optind : 1];
        const int code = getopt_long(argc, argv, tables.letters, tables.longs, NULL);
        if (code == -1)
            break;
        if (code == 1) {
            flags->arguments.items[flags->arguments.count++] = optarg;
            continue;
        }
        const Flag *flag = flag_of_code(flags->command, code == ':' ? optopt : code, word);
        if (!flag)
            return fail_unknown_flag(flags->command, word, error);
        if (!set_flag(flags, flag, code == ':' ? "" : optarg, error))
            return false;
    }
    while (optind < argc)
        flags->arguments.items[flags->arguments.count++] = argv[optind++];
    return true;
}

static bool check_flags(const Flags *flags, const Command *const *commands, Error *error) {
    const Command *command = flags->command;
    if (flags->arguments.count > command->max_arguments) {
        const char *word = flags->arguments.items[command->max_arguments];
        if (find_command(commands, word))
            return fail_input(error, "the command comes before its flags; write: ctrain %s ...", word);
        if (has_word(command->flags, "config") && !flags->config && path_ends_with(word, ".ini"))
            return fail_input(error, "a config needs its flag; write --config %s", word);
        if (has_word(command->flags, "weights") && !flags->weights &&
            (path_ends_with(word, ".safetensors") || path_ends_with(word, ".caffemodel")))
            return fail_input(error, "weights need their flag; write --weights %s", word);
        return fail_input(error,
                          "unexpected argument '%s'; quote a path that has spaces or wildcards. Usage: ctrain %s %s",
                          word, command->name, command->usage);
    }
    if (flags->arguments.count < command->min_arguments)
        return fail_input(error, "a file is missing. Usage: ctrain %s %s", command->name, command->usage);
    if (flags->steps != FLAG_ABSENT && flags->epochs > 0)
        return fail_input(error, "--steps and --epochs both give the run's length; keep one");
    if (flags->resume && !flags->out)
        return fail_input(error, "--resume needs the run's folder; add --out DIR");
    return true;
}

bool flags_parse(Flags *flags, const Command *const *commands, int argc, char **argv, Error *error) {
    *flags = (Flags){.command = commands[0],
                     .device = "auto",
                     .learning_rate = -1,
                     .steps = FLAG_ABSENT,
                     .seed = FLAG_ABSENT,
                     .seconds = 1,
                     .top_k = 5,
                     .max_skipped = 0.01,
                     .weights_order = WEIGHTS_ORDER_UNSET,
                     .rank_timeout = 600};
    if (argc < 2)
        return fail_input(error, "nothing to do; train with `ctrain -c net.ini`, or see `ctrain --help`");
    flags->arguments.items = (const char **)calloc((size_t)argc, sizeof(char *));
    flags->settings.items = (const char **)calloc((size_t)argc, sizeof(char *));
    if (!flags->arguments.items || !flags->settings.items)
        return fail_memory(error);

    int skipped = 0;
    if (strcmp(argv[1], "help") == 0) {
        flags->help = true;
        skipped++;
    }
    const char *first = argv[skipped + 1];
    if (first && first[0] != '-') {
        flags->command = find_command(commands, first);
        if (!flags->command)
            return fail_unknown_command(commands, first, error);
        flags->command_named = true;
        skipped++;
    }
    if (!parse_words(flags, argc - skipped, argv + skipped, error))
        return false;
    return flags->help || flags->version || check_flags(flags, commands, error);
}

void flags_free(Flags *flags) {
    free((void *)flags->arguments.items);
    free((void *)flags->settings.items);
}

static void print_flag(const Flag *flag) {
    char head[64];
    const char letter[] = {'-', flag->letter, ',', 0};
    snprintf(head, sizeof head, "%3s --%s %s", flag->letter ? letter : "", flag->option.name,
             flag->value ? flag->value : "");
    printf("  %-33s %s\n", head, flag->option.help);
}

void flags_print_help(const Flags *flags, const Command *const *commands) {
    const Command *command = flags->command;
    if (flags->command_named) {
        printf("Usage: ctrain %s %s\n\n%s.\n\nFlags:\n", command->name, command->usage, command->summary);
    } else {
        puts("Usage: ctrain [COMMAND] [FLAGS]\n\nTrains convolutional networks that an INI file describes.\n\n"
             "Commands:");
        for (; *commands; commands++)
            printf("  %-10s%s\n", (*commands)->name, (*commands)->summary);
        puts("\n`ctrain COMMAND --help` lists a command's flags. Those of train, the default command:");
    }
    for (const Flag *flag = table; flag < table + LENGTH(table); flag++)
        if (takes(command, flag))
            print_flag(flag);
    puts("\nExit status: 0 done, 1 the machine failed, 2 bad flag, config or data, 3 the loss stopped being finite,\n"
         "130 or 143 checkpointed and stopped by a signal.");
}
