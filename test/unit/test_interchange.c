// safetensors and TensorBoard events, against bytes that those programs' own readers accept or refuse.
#include "formats/safetensors.h"
#include "formats/tensorboard.h"
#include "test/support/testing.h"

#include <stdlib.h>

static FILE *file_with(const char *header, const void *data, size_t size) {
    FILE *stream = tmpfile();
    assert_non_null(stream);
    const uint64_t length = strlen(header);
    fwrite(&length, sizeof length, 1, stream);
    fputs(header, stream);
    fwrite(data, 1, size, stream);
    assert_int_equal(fseek(stream, 0, SEEK_SET), 0);
    return stream;
}

static void test_tensors_of_other_types_become_floats(void **state) {
    (void)state;
    // Unaligned and out of order. Halves: 1, -2, the least subnormal, the largest. Then bfloat16 and a double.
    static const char data[] = "\x00\x3c\x00\xc0\x01\x00\xff\x7b"
                               "\xc0\xbf"
                               "\0\0\0\0\0\0\x04\x40";
    FILE *stream = file_with("{\"d\":{\"dtype\":\"F64\",\"shape\":[],\"data_offsets\":[10,18]},"
                             "\"h\":{\"dtype\":\"F16\",\"shape\":[2,2],\"data_offsets\":[0,8],\"other\":1},"
                             "\"b\":{\"dtype\":\"BF16\",\"shape\":[1],\"data_offsets\":[8,10]}} ",
                             data, sizeof data - 1);
    Safetensors file;
    Error error;
    assert_succeeds(safetensors_open(&file, stream, &error), &error);
    float values[6];
    assert_succeeds(safetensors_read_floats(&file, safetensors_find(&file, "h"), values, &error), &error);
    assert_succeeds(safetensors_read_floats(&file, safetensors_find(&file, "b"), values + 4, &error), &error);
    assert_succeeds(safetensors_read_floats(&file, safetensors_find(&file, "d"), values + 5, &error), &error);
    const float expected[] = {1, -2, 0x1p-24F, 65504, -1.5F, 2.5F};
    assert_memory_equal(values, expected, sizeof expected);
    safetensors_close(&file);
    fclose(stream);
}

#define TENSOR(name, shape, offsets) "\"" name "\":{\"dtype\":\"F32\",\"shape\":" shape ",\"data_offsets\":" offsets "}"

static void test_inconsistent_files_are_refused(void **state) {
    (void)state;
    static const char *const headers[] = {
        "{" TENSOR("cut", "[3]", "[0,12]") "}",
        "{" TENSOR("trailing", "[1]", "[0,4]") "}",
        "{" TENSOR("gap", "[1]", "[4,8]") "}",
        "{" TENSOR("overlap", "[2]", "[0,8]") "," TENSOR("b", "[1]", "[4,8]") "}",
        "{" TENSOR("twice", "[1]", "[0,4]") "," TENSOR("twice", "[1]", "[4,8]") "}",
        "{" TENSOR("short", "[3]", "[0,8]") "}",
        "{" TENSOR("real", "[2.0]", "[0,8]") "}",
        "{" TENSOR("negative", "[-1,-2]", "[0,8]") "}",
        "{" TENSOR("wraps", "[4611686018427387906]", "[0,8]") "}",
        "{" TENSOR("a", "[2]", "[0,8]") ",\"__metadata__\":{\"step\":1}}",
        "{" TENSOR("unclosed", "[2]", "[0,8]"),
    };
    for (size_t i = 0; i < LENGTH(headers); i++) {
        FILE *stream = file_with(headers[i], (float[2]){0}, 2 * sizeof(float));
        Safetensors file;
        Error error;
        if (safetensors_open(&file, stream, &error))
            fail_msg("accepted %s", headers[i]);
        assert_int_equal(error.status, STATUS_INPUT);
        fclose(stream);
    }
}

static void test_any_metadata_comes_back_and_data_is_aligned(void **state) {
    (void)state;
    const SafeTensor tensor = {.name = "a \"b\"", .dims = {2, {1, 2}}, .dtype = DTYPE_F32};
    const SafeMetadata metadata[] = {{"config", "a = \"\\\n\tb"}, {"latin", "caf\xe9"}};
    FILE *stream = tmpfile();
    assert_non_null(stream);
    Error error;
    assert_succeeds(safetensors_write_header(stream, &tensor, 1, metadata, LENGTH(metadata), &error), &error);
    fwrite((float[]){3, 4}, sizeof(float), 2, stream);
    assert_int_equal(fseek(stream, 0, SEEK_SET), 0);
    Safetensors file;
    assert_succeeds(safetensors_open(&file, stream, &error), &error);
    for (size_t i = 0; i < LENGTH(metadata); i++)
        assert_string_equal(safetensors_metadata(&file, metadata[i].key), metadata[i].value);
    assert_string_equal(file.tensors[0].name, tensor.name);
    assert_true(dims_equal(&file.tensors[0].dims, &tensor.dims));
    assert_int_equal(file.tensors[0].offset % 8, 0);
    safetensors_close(&file);
    fclose(stream);
}

static void test_nuls_and_tensors_of_any_rank_or_type_are_read(void **state) {
    (void)state;
    FILE *stream = file_with("{\"__metadata__\":{\"a\\u0000\":\"b\\u0000c\",\"plain\":\"\\\\u0000\"},"
                             "\"deep\":{\"dtype\":\"U8\",\"shape\":[1,1,1,1,1,1,1,2,3],\"data_offsets\":[0,6]},"
                             "\"odd\":{\"dtype\":\"F4\",\"shape\":[1,1,1,1,1,1,1,1,1,4],\"data_offsets\":[6,8]},"
                             "\"used\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[8,9]}}",
                             "12345678\7", 9);
    Safetensors file;
    Error error;
    assert_succeeds(safetensors_open(&file, stream, &error), &error);
    assert_string_equal(safetensors_metadata(&file, "a\uFFFD"), "b\uFFFDc");
    assert_string_equal(safetensors_metadata(&file, "plain"), "\\u0000");
    assert_int_equal(dims_count(&safetensors_find(&file, "deep")->dims), 6);
    float value = 0;
    assert_succeeds(safetensors_read_floats(&file, safetensors_find(&file, "used"), &value, &error), &error);
    assert_true(value == 7);
    safetensors_close(&file);
    fclose(stream);
}

static void test_a_scalar_event_has_tensorboards_bytes(void **state) {
    (void)state;
    static const char expected[] = "\x20\0\0\0\0\0\0\0\x29\xed\xa9\x50"
                                   "\x09\0\0\0\x40\xfc\x54\xd9\x41\x10\x01\x2a\x13\x0a\x11\x0a\x0a"
                                   "train/loss\x15\0\0\0\x3f\x2e\x9f\x9f\xde";
    char *bytes = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&bytes, &size);
    assert_true(stream && tensorboard_scalar(stream, 1.7e9, 1, "train/loss", 0.5F) && fclose(stream) == 0);
    assert_int_equal(size, sizeof expected - 1);
    assert_memory_equal(bytes, expected, size);
    free(bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_tensors_of_other_types_become_floats),
        cmocka_unit_test(test_inconsistent_files_are_refused),
        cmocka_unit_test(test_any_metadata_comes_back_and_data_is_aligned),
        cmocka_unit_test(test_nuls_and_tensors_of_any_rank_or_type_are_read),
        cmocka_unit_test(test_a_scalar_event_has_tensorboards_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
