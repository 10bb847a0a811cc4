// Masks as people save and name them. test/fixtures/masks/record.py wrote the files.
#include "base/file.h"
#include "base/log.h"
#include "base/random.h"
#include "data/labels.h"
#include "data/masks.h"
#include "data/sources/mask_names.h"
#include "data/training_counts.h"
#include "data/whole_images.h"
#include "formats/idx.h"
#include "test/support/feed.h"

#include <glob.h>
#include <unistd.h>

#define FOLDERS "format=folder\ntrain=images\ntrain_labels=masks\ntest=images\ntest_labels=masks\n"
#define TWO_SETS "format=folder\ntrain=images\ntrain_labels=masks\ntest=more-images\ntest_labels=more-masks\n"

enum { HEIGHT = 16, WIDTH = 24, PIXELS = HEIGHT * WIDTH };

// The labels of the three regions of a recorded mask.
typedef struct {
    MaskLabel of[3];
} Regions;

static const Regions TWO = {{0, 1, 1}}, THREE = {{0, 1, 2}};
static char fixtures[PATH_MAX];
static Config config;
static Data *data;
static Error error;

static size_t region_of(size_t pixel) {
    return pixel / WIDTH < 4 ? 0 : pixel % WIDTH / 8;
}

static void write_bytes(const char *path, const void *bytes, size_t size) {
    assert_succeeds(folder_make(path_above(path).text, &error), &error);
    unlink(path);
    FILE *const out = fopen(path, "wbe");
    assert_non_null(out);
    assert_int_equal(fwrite(bytes, 1, size, out), size);
    fclose(out);
}

static void write_classes(const char *text) {
    write_bytes("classes.txt", text, strlen(text));
}

static void write_grey(const char *path, const uint8_t *pixels, size_t width) {
    Bytes file = {0};
    assert_succeeds(image_encode(IMAGE_PNG, pixels, (Shape){1, HEIGHT, width}, &file, &error), &error);
    write_bytes(path, file.data, file.size);
    bytes_free(&file);
}

static void write_image(const char *path) {
    uint8_t pixels[PIXELS];
    for (size_t i = 0; i < PIXELS; i++)
        pixels[i] = (uint8_t)random_bits(random_key(0, path), i);
    write_grey(path, pixels, WIDTH);
}

static void write_mask(const char *path, Regions values) {
    uint8_t pixels[PIXELS];
    for (size_t i = 0; i < PIXELS; i++)
        pixels[i] = (uint8_t)values.of[region_of(i)];
    write_grey(path, pixels, WIDTH);
}

// Files are read by their content, so any ending serves.
static void copy_fixture(const char *name, const char *path) {
    unlink(path);
    assert_succeeds(folder_make(path_above(path).text, &error), &error);
    assert_int_equal(symlink(path_below(fixtures, name).text, path), 0);
}

static void close_data(void) {
    data_close(data);
    data = NULL;
    config_free(&config);
}

static bool open_with(const char *keys, DataRequest request) {
    close_data();
    char text[1024];
    const int length = snprintf(text, sizeof text, "[data]\n%s\n", keys);
    assert_succeeds(config_parse(&config, text, (size_t)length, "net.ini", &error), &error);
    request.threads = 2;
    return (data = data_open(&config, &request, &error)) != NULL;
}

static bool open_run(const char *keys) {
    return open_with(keys, (DataRequest){.use = DATA_FOR_TRAIN, .starts_run = true});
}

static void assert_refused(const char *keys, const char *part) {
    assert_fails(open_run(keys), &error, STATUS_INPUT, part);
}

static bool expect(size_t classes, bool ignores_255) {
    return data_expect_labels(data, &(LabelRule){"xent", classes, ignores_255, 255}, 1, &error);
}

static void assert_test_mask(const char *name, size_t index, Regions expected) {
    WholeTest *const test = whole_test_open(data, &error);
    assert_succeeds(test != NULL, &error);
    Workspace workspace = {0};
    WholeImage image;
    assert_succeeds(whole_test_read(test, index, &workspace, &image, &error) == READ_OK, &error);
    assert_true(pair_equal(image.own_size, (Pair){HEIGHT, WIDTH}));
    for (size_t i = 0; i < PIXELS; i++)
        if (image.mask[i] != expected.of[region_of(i)])
            fail_msg("%s: pixel %zu is %d, not %d", name, i, image.mask[i], expected.of[region_of(i)]);
    workspace_free(&workspace);
    whole_test_close(test);
}

static void check_files(const char *pattern, const char *keys, Regions expected) {
    glob_t found;
    assert_int_equal(glob(path_below(fixtures, pattern).text, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        copy_fixture(found.gl_pathv[i], "masks/a.png");
        if (!open_run(keys))
            fail_msg("%s: %s", found.gl_pathv[i], error.message);
        assert_test_mask(found.gl_pathv[i], 0, expected);
        assert_int_equal(data_label_count(data), expected.of[2] + 1);
    }
    globfree(&found);
}

static void every_kind_of_file_gives_the_same_classes(void **state) {
    (void)state;
    write_image("images/a.png");
    check_files("two-*", FOLDERS, TWO);
    check_files("three-*", FOLDERS, THREE);
    write_classes("sky 0 0 0\nroad 128 0 0\ngrass 0 128 0\n");
    check_files("colours-*", FOLDERS "classes=classes.txt", THREE);
    check_files("three-*", FOLDERS "classes=classes.txt", THREE);
}

static void one_set_may_mix_kinds_of_file(void **state) {
    (void)state;
    static const char *const pairs[][2] = {
        {"two-white.png", "two-bits.png"},        {"two-ones.png", "two-bits.png"},
        {"two-white.png", "two-white-first.png"}, {"two-bits.png", "two-white-first.png"},
        {"two-white.png", "two-16.png"},          {"two-noisy.jpg", "two-bits.png"},
        {"three-grey.png", "three-palette.png"},  {"three-grey.png", "three-reordered-greys.png"},
        {"three-grey.png", "three-2-bits.png"},   {"three-grey.gif", "three-reordered-greys.png"}};
    write_image("images/a.png");
    write_image("images/b.png");
    for (size_t i = 0; i < LENGTH(pairs); i++) {
        copy_fixture(pairs[i][0], "masks/a.png");
        copy_fixture(pairs[i][1], "masks/b.png");
        assert_succeeds(open_run(FOLDERS), &error);
        for (size_t k = 0; k < 2; k++)
            assert_test_mask(pairs[i][k], k, pairs[i][k][1] == 'w' ? TWO : THREE);
    }
    copy_fixture("two-noisy.jpg", "masks/a.png");
    copy_fixture("two-ones.png", "masks/b.png");
    assert_refused(FOLDERS, "masks/b.png: it holds only small numbers");
    copy_fixture("three-palette.png", "masks/a.png");
    copy_fixture("colours-reordered.png", "masks/b.png");
    assert_refused(FOLDERS, "masks/b.png: its palette shows index 2 as 0,0,0, unlike");
    write_classes("sky #000000\nroad #800000\ngrass #008000\n");
    assert_succeeds(open_run(FOLDERS "classes=classes.txt"), &error);
    assert_test_mask("by colour", 1, THREE);
    write_classes("sky 0\nroad 1\ngrass 2\n");
    assert_succeeds(open_run(FOLDERS "classes=classes.txt"), &error);
    assert_test_mask("by index", 1, (Regions){{2, 1, 0}});
}

static void masks_without_clear_classes_are_refused_with_the_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"colours-rgb.png", "masks/a.png: the masks hold colours, not class numbers: 0,0,0 / 0,128,0 / 128,0,0;"},
        {"other-levels.png", "grey levels, not class numbers: 0, 128, 255;"},
        {"other-levels.jpg", "masks/a.png: JPEG and lossy WebP change"},
        {"other-numbers.jpg", "JPEG and lossy WebP change"},
        {"other-smooth-colours.png", "without anti-aliasing"},
        {"other-fractions.tif", "the value 0.5, which is no class number"},
        {"other-as-stored.png", "masks/a.png: the mask is 24x16, but its image is 16x24"},
        {"record.py", "masks/a.png: "}};
    write_image("images/a.png");
    for (size_t i = 0; i < LENGTH(cases); i++) {
        copy_fixture(cases[i][0], "masks/a.png");
        assert_refused(FOLDERS, cases[i][1]);
    }
}

static void lists_of_classes_are_read_as_people_write_them(void **state) {
    (void)state;
    static const char *const lists[] = {
        "open sky 0 0 0\nroad 128 0 0\ngrass 0 128 0",
        "\xef\xbb\xbfname,r,g,b\r\nopen sky,0,0,0\r\nroad,128,0,0\r\ngrass,0,128,0\r\n\r\n",
        "id;B;G;R;Name;note\n0;0;0;0;\"open sky\";1 2 3\n;;;;;\n1;0;0;128.0;road;\n2; 0; 128; 0; grass\n",
        "0 0 0\topen sky\n128 0 0\t\troad\n\n0 128 0 grass\n",
        "#000000 open sky\n#800000 road\n#008000 grass\n",
        "# label:color_rgb:parts:actions\nopen sky:0,0,0::\nroad:128,0,0::\ngrass:0,128,0::\n",
        "\"open sky\": (0, 0, 0)\nroad = [128, 0, 0]\ngrass;0;128;0\n"};
    write_image("images/a.png");
    copy_fixture("colours-rgb.png", "masks/a.png");
    for (size_t i = 0; i < LENGTH(lists); i++) {
        write_classes(lists[i]);
        assert_succeeds(open_run(FOLDERS "classes=classes.txt"), &error);
        assert_string_equal(data_notes(data).class_names, "open sky\nroad\ngrass\n");
        assert_test_mask(lists[i], 0, THREE);
    }
    write_classes("ignore 0 0 0\nground 128 0 0\nground 0 128 0\nsky 1 2 3\n");
    assert_succeeds(open_run(FOLDERS "classes=classes.txt"), &error);
    assert_test_mask("merged", 0, (Regions){{MASK_PADDING, 0, 0}});
    assert_succeeds(expect(2, false), &error);
    write_classes("sky 0 0 0\nroad 128 0 0\n");
    assert_refused(FOLDERS "classes=classes.txt", "masks/a.png: it holds the colour 0,128,0, which `classes` does not");
    write_classes("sky 0 0 0\nroad 128 0\n");
    assert_refused(FOLDERS "classes=classes.txt", "classes.txt:2: is not a name and a colour");
    write_classes("sky 0 0 0\nroad 0 0 0\n");
    assert_refused(FOLDERS "classes=classes.txt", "classes.txt:2: 0 stands for another class");

    copy_fixture("other-levels.png", "masks/a.png");
    write_classes("sky 0\nroad 128\ngrass 255\n");
    assert_succeeds(open_run(FOLDERS "classes=classes.txt"), &error);
    assert_test_mask("levels", 0, THREE);
    write_classes("sky 0\nobject *\n");
    assert_succeeds(open_run(FOLDERS "classes=classes.txt"), &error);
    assert_test_mask("any other", 0, TWO);
    copy_fixture("three-grey.png", "masks/a.png");
    write_classes("grade 1\ngrade 2\ngrade 3\n");
    assert_succeeds(open_run(FOLDERS "classes=classes.txt"), &error);
    assert_string_equal(data_class_name(data, 2), "grade 3");
}

static void a_proposed_list_reads_the_masks_alike(void **state) {
    (void)state;
    write_image("images/a.png");
    copy_fixture("other-levels.png", "masks/a.png");
    assert_succeeds(open_with(FOLDERS, (DataRequest){.use = DATA_FOR_TRAIN, .proposes_classes = true}), &error);
    assert_test_mask("proposed", 0, THREE);
    write_classes(data_proposed_classes(data));
    assert_succeeds(open_run(FOLDERS "classes=classes.txt"), &error);
    assert_test_mask("written", 0, THREE);
}

static void among_class_numbers_255_needs_ignore_label(void **state) {
    (void)state;
    write_image("images/a.png");
    write_image("images/b.png");
    write_mask("masks/a.png", (Regions){{0, 255, 255}});
    copy_fixture("other-border.png", "masks/b.png");
    assert_succeeds(open_run(FOLDERS), &error);
    int32_t label = 0;
    assert_true(data_mask_void_label(data, &label) && label == 255);
    assert_int_equal(data_label_count(data), 3);
    assert_fails(expect(3, false), &error, STATUS_INPUT, "set `ignore_label = 255` in [xent]");
    assert_fails(expect(2, true), &error, STATUS_INPUT, "masks/b.png: it holds 2, but [xent] has 2 classes");
    assert_succeeds(expect(3, true), &error);
    assert_test_mask("void", 0, (Regions){{0, 255, 255}});
    const LabelSummary summary = data_label_summary(data, SET_TRAIN);
    assert_true(summary.lowest == 0 && summary.highest == 2 && summary.distinct == 3);
    TrainingCounts counts;
    assert_succeeds(data_count_classes(data, NULL, 3, &counts, &error), &error);
    assert_true(counts.records == 552 && counts.of_class[0] == 360 && counts.of_class[1] == 96);

    write_mask("masks/b.png", TWO);
    assert_succeeds(open_run(FOLDERS), &error);
    assert_fails(expect(2, false), &error, STATUS_INPUT, "it holds 255, while other masks hold 1");
    write_mask("masks/a.png", (Regions){{0, 3, 200}});
    assert_succeeds(open_run(FOLDERS), &error);
    assert_fails(expect(2, false), &error, STATUS_INPUT, "if each object has a number of its own");
}

static void the_training_set_binds_the_test_set_and_later_commands(void **state) {
    (void)state;
    write_image("images/a.png");
    write_image("more-images/a.png");
    write_mask("masks/a.png", (Regions){{0, 1, 255}});
    copy_fixture("two-white.png", "more-masks/a.png");
    assert_succeeds(open_run(TWO_SETS), &error);
    assert_test_mask("run", 0, (Regions){{0, 255, 255}});
    char note[256];
    snprintf(note, sizeof note, "%s", data_notes(data).learnt_classes);
    const DataRequest later = {.use = DATA_FOR_TEST, .notes.learnt_classes = note};
    assert_succeeds(open_with(TWO_SETS, later), &error);
    assert_test_mask("test", 0, (Regions){{0, 255, 255}});

    copy_fixture("two-white.png", "masks/a.png");
    copy_fixture("three-grey.png", "more-masks/a.png");
    assert_refused(TWO_SETS, "more-masks/a.png: it holds the value 1, but the training masks hold only black");

    copy_fixture("three-palette.png", "masks/a.png");
    assert_succeeds(open_run(TWO_SETS), &error);
    snprintf(note, sizeof note, "%s", data_notes(data).learnt_classes);
    copy_fixture("colours-reordered.png", "more-masks/a.png");
    assert_fails(open_with(TWO_SETS, later), &error, STATUS_INPUT, "unlike that of another mask");

    write_classes("sky 0 0 0\nroad 128 0 0\ngrass 0 128 0\n");
    assert_succeeds(open_run(TWO_SETS "classes=classes.txt"), &error);
    snprintf(note, sizeof note, "%s", data_notes(data).learnt_classes);
    unlink("classes.txt");
    assert_succeeds(open_with(TWO_SETS "classes=classes.txt", later), &error);
    assert_test_mask("without the list", 0, THREE);
    note[strlen(note) - 1] = '\0';
    assert_fails(open_with(TWO_SETS, later), &error, STATUS_INPUT, "is damaged");
}

static void a_mask_lies_on_its_turned_image_or_is_refused(void **state) {
    (void)state;
    copy_fixture("image-turned.jpg", "images/a.jpg");
    check_files("three-grey.png", FOLDERS, THREE);
    check_files("three-turned.png", FOLDERS, THREE);
    check_files("other-as-stored.png", FOLDERS, THREE);
    copy_fixture("image-upside-down.jpg", "images/a.jpg");
    copy_fixture("three-grey.png", "masks/a.png");
    assert_refused(FOLDERS, "the mask has the EXIF orientation 1 and its image 3");
    check_files("three-grey.png", FOLDERS "exif=true", THREE);
    check_files("three-grey.png", FOLDERS "exif=false", THREE);
}

static ImageList list_of(const char *names) {
    ImageList list = {0};
    char text[256];
    snprintf(text, sizeof text, "%s", names);
    for (char *rest = text; rest;)
        assert_true(image_list_add(&list, strsep(&rest, " ")));
    return list;
}

static void names_are_matched_as_people_choose_them(void **state) {
    (void)state;
    // For each image: its mask's place, `-` for none, and `?` for doubt.
    static const char *const cases[][3] = {{"1.jpg 10.jpg", "10.png 1.png", "10"},
                                           {"a.jpg a_1.jpg b.jpg", "a_mask.png a_1-gt.png b.png", "012"},
                                           {"A.JPG b.jpg", "a_Segmentation.PNG B.png", "01"},
                                           {"A.png a.png", "a.png A.png", "10"},
                                           {"a.b.jpg a.c.jpg", "a.c.png a.b.png", "10"},
                                           {"a.jpg b.jpg", "a.jpg.png b.jpg.png", "01"},
                                           {"1.png 2.png", "1_L.png 2_L.png 3_L.png", "01"},
                                           {"x/1.png y/1.png", "y/1.png x/1.png", "10"},
                                           {"x/1.png y/2.png", "2.png 1.png", "10"},
                                           {"21_training.tif 22_training.tif", "21_manual1.gif 22_manual1.gif", "01"},
                                           {"image_1.png image_2.png", "mask_2.png mask_1.png", "10"},
                                           {"1.png 2.png", "mask1.png mask2.png", "01"},
                                           {"1.png 2.png", "1_mask.png 1_overlay.png 2_mask.png 2_overlay.png", "02"},
                                           {"1.png 10.png 2.png", "10.png 2.png", "-01"},
                                           {"a.png b.png c.png", "a_1.png b.png c.png", "-12"},
                                           {"x/1.png y/1.png", "x/1.png", "0-"},
                                           {"x/1.png y/2.png z/3.png", "x/1.png y/2.png y/3.png", "012"},
                                           {"cat_1.png cat_2.png", "dog_1.png dog_2.png", "--"},
                                           {"a.png b.png", "a.png a_mask.png b.png", "?2"},
                                           {"a.png b.png", "a_1.png a_2.png b_1.png", "?2"},
                                           {"a.jpg a.png", "a.png", "0?"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        ImageList images = list_of(cases[i][0]), masks = list_of(cases[i][1]);
        MaskMatch matches[3];
        char found[4] = "";
        assert_true(mask_names_match(&images, &masks, matches));
        for (size_t k = 0; k < images.count; k++) {
            const bool doubt = matches[k].rival != NO_MASK || matches[k].twin != NO_MASK;
            found[k] = (char)(matches[k].mask == NO_MASK ? '-' : doubt ? '?' : '0' + (int)matches[k].mask);
        }
        if (strcmp(found, cases[i][2]) != 0)
            fail_msg("%s with %s gives %s", cases[i][0], cases[i][1], found);
        image_list_free(&images);
        image_list_free(&masks);
    }
}

static void masks_may_lie_among_or_below_their_images(void **state) {
    (void)state;
    write_image("both/a.png");
    write_mask("both/a_mask.png", THREE);
    write_bytes("both/._a.png", "junk", 4);
    write_bytes("both/Thumbs.db", "junk", 4);
    write_bytes("both/__MACOSX/a.png", "junk", 4);
    write_image("endings/a.jpg");
    write_mask("endings/a.png", THREE);
    write_image("nested/a.png");
    write_mask("nested/masks/a.png", THREE);
    static const char *const keys[] = {"format=folder\ntest=both\ntest_labels=both/",
                                       "format=folder\ntest=endings\ntest_labels=endings",
                                       "format=folder\ntest=nested\ntest_labels=nested/masks"};
    for (size_t i = 0; i < LENGTH(keys); i++) {
        assert_succeeds(open_with(keys[i], (DataRequest){.use = DATA_FOR_TEST}), &error);
        assert_int_equal(data_known_count(data, SET_TEST), 1);
        assert_test_mask(keys[i], 0, THREE);
    }
}

static void the_fingerprint_covers_the_masks_classes(void **state) {
    (void)state;
    write_image("images/a.png");
    write_mask("masks/a.png", THREE);
    assert_succeeds(open_run(FOLDERS), &error);
    const uint64_t first = data_fingerprint(data, SET_TRAIN);
    copy_fixture("three-16.png", "masks/a.png");
    assert_succeeds(open_run(FOLDERS), &error);
    assert_int_equal(data_fingerprint(data, SET_TRAIN), first);
    write_mask("masks/a.png", (Regions){{0, 2, 1}});
    assert_succeeds(open_run(FOLDERS), &error);
    assert_int_not_equal(data_fingerprint(data, SET_TRAIN), first);
}

static double noise(size_t index) {
    return (double)(random_bits(0, index) % 256);
}

static double white_regions(size_t index) {
    return region_of(index % PIXELS) ? 255 : 0;
}

#define IDX_FILES "format=idx\ntrain=x\ntrain_labels=y\ntest=x\ntest_labels=y\n"

static void idx_labels_are_floats_until_they_are_taken_as_masks(void **state) {
    (void)state;
    write_idx("x", IDX_UINT8, (const size_t[]){3, HEIGHT, WIDTH, 0}, noise);
    write_idx("y", IDX_INT32, (const size_t[]){3, HEIGHT, WIDTH, 0}, white_regions);
    assert_succeeds(open_run(IDX_FILES "mirror=true"), &error);
    assert_true(pair_equal(data_mask_offer(data), (Pair){HEIGHT, WIDTH}));
    assert_int_equal(data_label_count(data), PIXELS);
    assert_fails(data_expect_labels(data, NULL, 0, &error), &error, STATUS_INPUT, "`mirror` would move");
    assert_succeeds(data_take_masks(data, &error) && expect(2, false), &error);
    assert_int_equal(data_label_kind(data), LABELS_MASK);
    assert_test_mask("taken", 2, TWO);
    const uint64_t taken = data_fingerprint(data, SET_TRAIN);
    assert_succeeds(open_run(IDX_FILES "label_kind=mask"), &error);
    assert_test_mask("named", 2, TWO);
    assert_int_equal(data_fingerprint(data, SET_TRAIN), taken);
    write_idx("y", IDX_FLOAT, (const size_t[]){3, HEIGHT, WIDTH, 0}, white_regions);
    assert_succeeds(open_run(IDX_FILES), &error);
    assert_int_equal(data_mask_offer(data).h, 0);
    assert_refused(IDX_FILES "label_kind=mask", "y: masks must be 16x24 integers");
}

int main(void) {
    if (!realpath("test/fixtures/masks", fixtures))
        return 1;
    log_set_quiet(true);
    const struct CMUnitTest tests[] = {
        FEED_TEST(every_kind_of_file_gives_the_same_classes),
        FEED_TEST(one_set_may_mix_kinds_of_file),
        FEED_TEST(masks_without_clear_classes_are_refused_with_the_cause),
        FEED_TEST(lists_of_classes_are_read_as_people_write_them),
        FEED_TEST(a_proposed_list_reads_the_masks_alike),
        FEED_TEST(among_class_numbers_255_needs_ignore_label),
        FEED_TEST(the_training_set_binds_the_test_set_and_later_commands),
        FEED_TEST(a_mask_lies_on_its_turned_image_or_is_refused),
        cmocka_unit_test(names_are_matched_as_people_choose_them),
        FEED_TEST(masks_may_lie_among_or_below_their_images),
        FEED_TEST(the_fingerprint_covers_the_masks_classes),
        FEED_TEST(idx_labels_are_floats_until_they_are_taken_as_masks),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    close_data();
    return failures;
}
