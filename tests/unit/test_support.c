/* ir/support: arenas, errors, maps, text, paths and blobs. */
#include "ir/support/blob.h"
#include "ir/support/path.h"
#include "ir/support/text.h"
#include "tools/driver/output.h"

#include "unit.h"

static void sizes_saturate(void **state)
{
    assert_true(sat_add(INT64_MAX, 1) == INT64_MAX && sat_add(INT64_MIN, -1) == INT64_MIN);
    assert_true(sat_mul(INT64_C(1) << 32, INT64_C(1) << 32) == INT64_MAX && sat_mul(INT64_MAX, -2) == INT64_MIN);
    assert_true(sat_mul(-3, -4) == 12 && ceil_div(INT64_MAX, 2) == INT64_C(1) << 62 && round_up(65, 64) == 128);
}

static void arena_memory_is_zeroed_and_aligned(void **state)
{
    for (size_t size = 1; size < 1 << 22; size = size * 3 + 1) {
        unsigned char *memory = arena_alloc(*state, size);
        assert_int_equal((uintptr_t)memory % _Alignof(max_align_t), 0);
        assert_true(memory[0] == 0 && memcmp(memory, memory + 1, size - 1) == 0);
        memset(memory, 0xff, size);
    }
}

static void double_it(void *number)
{
    *(int *)number *= 2;
}

static void add_one(void *number)
{
    *(int *)number += 1;
}

static void cleanups_run_newest_first(void **state)
{
    int number = 5;
    arena_defer(*state, double_it, &number);
    arena_defer(*state, add_one, &number);
    arena_free(*state);
    assert_int_equal(number, 12);
}

static void a_loop_sees_what_is_pushed_meanwhile(void **state)
{
    Strings words = {0};
    PUSH(*state, words, "");
    EACH (const char, word, words)
        if (strlen(word) < 99)
            PUSH(*state, words, arena_printf(*state, "%s.", word));
    assert_int_equal(words.len, 100);
}

static void the_first_error_stands_and_gains_places(void **state)
{
    Error err = {0};
    assert_false(fail(&err, "axis %d", 7) || fail(&err, "later"));
    assert_false(fail_within(&err, "node") || fail_within(&err, "file"));
    assert_false(fail_note(&err, "first") || fail_note(&err, "second"));
    assert_string_equal(err.message, "file: node: axis 7");
    assert_string_equal(err.note, "first");
    for (int i = 0; i < 1000; i++)
        fail_within(&err, "a place");
    assert_error(&err, "axis 7");
    assert_false(err.failed);
}

static void a_map_keeps_every_key(void **state)
{
    Map map = {.arena = *state};
    char *values = arena_alloc(*state, 5000);
    assert_null(map_get(&map, "absent"));
    for (int i = 0; i < 5000; i++)
        *map_slot(&map, &i, sizeof i) = values + i;
    for (int i = 0; i < 6000; i++)
        assert_ptr_equal(map_find(&map, &i, sizeof i), i < 5000 ? values + i : NULL);
    map_put(&map, "", values);
    map_put(&map, "", values + 1);
    assert_ptr_equal(map_get(&map, ""), values + 1);
}

static void names_follow_glow(void **state)
{
    static const char *const names[][2] = {
        {"input.1", "input_1"}, {"191", "A191"},           {"gpu_0/data", "gpu_0_data"}, {"", "A"},
        {"\xc3\xa9", "__"},     {"input/1", "input_1__1"}, {"input_1__2", "input_1__2"}, {"input-1", "input_1__3"},
    };
    Map taken = {.arena = *state};
    for (int i = 0; i < COUNT_OF(names); i++)
        assert_string_equal(unique_name(&taken, names[i][0]), names[i][1]);
}

static const char *through(Arena *arena, void (*print)(FILE *, const char *), const char *text)
{
    Capture capture;
    print(capture_begin(&capture), text);
    return capture_end(&capture, arena);
}

static void text_stays_text(void **state)
{
    assert_string_equal(through(*state, print_text, "\x1b[2J\n\xc3\xa9\xc2\x9b\xff"),
                        "\\x1b[2J\\x0a\xc3\xa9\\xc2\\x9b\\xff");
    const char reversing[] = {'\xe2', '\x80', '\xae', '\xe2', '\x80', '\xa6', 0}; /* and an ellipsis */
    assert_string_equal(through(*state, print_text, reversing), "\\xe2\\x80\\xae\xe2\x80\xa6");
    assert_string_equal(through(*state, print_c_string, "*/\"?\\\n1"), "\"\\052/\\042\\077\\134\\0121\"");
    assert_string_equal(shell_word(*state, "a/b.c"), "a/b.c");
    assert_string_equal(shell_word(*state, "it's $x"), "'it'\\''s $x'");
    assert_string_equal(shell_word(*state, ""), "''");
    uint32_t code = 0;
    assert_int_equal(next_character("\xf0\x9f\x99\x82", &code), 4);
    assert_int_equal(code, 0x1f642);
    static const char *const broken[] = {"\xc0\x80",         "\xe0\x80\x80", "\xed\xa0\x80",
                                         "\xf4\x90\x80\x80", "\xe2\x82",     "\x80"};
    for (int i = 0; i < COUNT_OF(broken); i++)
        assert_int_equal(next_character(broken[i], &code), 0);
}

static void words_and_numbers_are_read(void **state)
{
    int64_t value = 0;
    assert_true(parse_int("-12", &value) && value == -12);
    assert_false(parse_int("", &value) || parse_int("1x", &value) || parse_int("9223372036854775808", &value));
    assert_int_equal(edit_distance("kitten", "sitting"), 3);
    assert_int_equal(edit_distance("", "abc"), 3);
}

static void paths_split_and_join(void **state)
{
    assert_string_equal(path_folder(*state, "a/b/c.onnx"), "a/b");
    assert_string_equal(path_folder(*state, "/c"), "/");
    assert_string_equal(path_folder(*state, "c"), ".");
    assert_string_equal(path_extension("a.b/.hidden"), "");
    assert_string_equal(path_with_extension(*state, "a.b/c.d.onnx", ".h"), "a.b/c.d.h");
    assert_string_equal(path_join(*state, "a/", "b"), "a/b");
    assert_string_equal(path_join(*state, "", "b"), "b");
}

static void files_are_listed_and_read(void **state)
{
    Error err = {0};
    const char *folder = temporary_folder(*state, &err);
    static const char *const names[] = {"b", ".hidden", "a"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        FILE *file = fopen(path_join(*state, folder, names[i]), "w");
        assert_true(file && fwrite("text", 1, (size_t)i, file) == (size_t)i && fclose(file) == 0);
    }
    Strings paths = {0};
    assert_true(list_folder(*state, folder, &paths, &err) && paths.len == 2);
    assert_memory_equal(blob_from_file(*state, paths.at[0], &err)->data, "te", 2);
    assert_int_equal(blob_from_file(*state, paths.at[1], &err)->size, 0);

    assert_null(blob_from_file(*state, folder, &err));
    assert_error(&err, "Is a directory");
    assert_false(make_folders(*state, path_join(*state, paths.at[0], "below"), &err));
    assert_error(&err, "cannot create the folder");
    assert_false(list_folder(*state, paths.at[0], &paths, &err));
    assert_error(&err, "cannot read the folder");
    assert_null(path_resolve(*state, path_join(*state, folder, "absent")));
}

static void a_blob_goes_with_its_last_owner(void **state)
{
    Blob *blob = blob_retain(blob_retain(blob_new(*state, 100)));
    blob_release(blob);
    assert_non_null(blob->data);
    blob_release(blob);
    assert_null(blob->data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(sizes_saturate),
        ARENA_TEST(arena_memory_is_zeroed_and_aligned),
        ARENA_TEST(cleanups_run_newest_first),
        ARENA_TEST(a_loop_sees_what_is_pushed_meanwhile),
        ARENA_TEST(the_first_error_stands_and_gains_places),
        ARENA_TEST(a_map_keeps_every_key),
        ARENA_TEST(names_follow_glow),
        ARENA_TEST(text_stays_text),
        ARENA_TEST(words_and_numbers_are_read),
        ARENA_TEST(paths_split_and_join),
        ARENA_TEST(files_are_listed_and_read),
        ARENA_TEST(a_blob_goes_with_its_last_owner),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
