/* Files and paths. Each test works in a new, empty folder. */
#include "base/file.h"
#include "tests/unit/support/check.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

static int enter_new_folder(void **state)
{
    char *folder = *state = lk_format("files-XXXXXX");
    clear_row(state);
    return folder && mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int remove_folder(void **state)
{
    int result = chdir("..") == 0 ? nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS) : -1;
    free(*state);
    return result;
}

static void expect_contents(const char *path, size_t limit, const char *want)
{
    lk_bytes contents = {0};
    expect_ok(lk_file_read(path, limit, &contents));
    expect_text(contents.items, want);
    expect_true(contents.count == strlen(want));
    free(contents.items);
}

static void a_file_is_replaced_wholly_or_not_at_all(void **state)
{
    (void)state;
    expect_ok(lk_file_replace("model", "the first", 9));
    expect_ok(lk_file_replace("model", "old", 3));
    expect_contents("model", SIZE_MAX, "old");
    expect_contents("model", 2, "ol");

    /* The limit lets part of the write through, as a full disk does. */
    struct rlimit usual;
    expect_true(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    signal(SIGXFSZ, SIG_IGN);
    expect_true(setrlimit(RLIMIT_FSIZE, &(struct rlimit){5, usual.rlim_max}) == 0);
    lk_status status = lk_file_replace("model", "new and longer", 14);
    expect_true(setrlimit(RLIMIT_FSIZE, &usual) == 0);
    expect_failure(status, LK_ERR_IO, "cannot write model: File too large");
    expect_contents("model", SIZE_MAX, "old");
    expect_true(access("model.partial", F_OK) != 0);

    expect_failure(lk_file_replace("absent/model", "", 0), LK_ERR_IO, "cannot write absent/model");
    expect_ok(lk_file_replace("model", "", 0));
    expect_contents("model", SIZE_MAX, "");
}

static void a_large_file_is_read_whole(void **state)
{
    enum { SIZE = 2500001 };
    (void)state;
    char *text = new_array(SIZE + 1, 1);
    for (int i = 0; i < SIZE; i++)
        text[i] = (char)('a' + i % 23);
    expect_ok(lk_file_replace("large", text, SIZE));
    expect_contents("large", SIZE_MAX, text);
    free(text);
}

static void a_missing_file_gets_a_hint(void **state)
{
    static const struct {
        const char *path, *says;
    } cases[] = {
        {"data/trian.npy", "data/trian.npy: no such file; did you mean 'train.npy'?"},
        {"data/labels", "no such file; check the path"},
        {"dta/train.npy", "its folder is missing too"},
        {"data", "it is a folder"},
        {"data/train.npy/x", "Not a directory"},
    };
    (void)state;
    expect_ok(lk_folder_create("data"));
    expect_ok(lk_file_replace("data/train.npy", "x", 1));
    for (size_t i = 0; i < LK_COUNT(cases); i++)
        expect_failure(lk_file_read(cases[i].path, 9, &(lk_bytes){0}), LK_ERR_DATA, cases[i].says);
}

static void folders_are_made_with_their_parents(void **state)
{
    (void)state;
    expect_ok(lk_folder_create("a/b//c/"));
    expect_ok(lk_folder_create("a/b"));
    expect_ok(lk_file_replace("a/file", "", 0));
    expect_true(lk_is_folder("a/b/c") && !lk_is_folder("a/file"));
    expect_failure(lk_folder_create("a/file/d"), LK_ERR_IO, "a/file: a file has that name");
}

static void paths_join_and_split(void **state)
{
    static const struct {
        const char *folder, *path, *joined, *parent;
    } cases[] = {
        {"a", "b/c", "a/b/c", "a/b"}, {"a/", "b", "a/b", "a"}, {"a", "/b", "/b", "/"},
        {".", "b", "b", "."},         {"", "b", "b", "."},     {"a/b", ".", "a/b", "a"},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("'%s' and '%s'", cases[i].folder, cases[i].path);
        char *joined = lk_path_join(cases[i].folder, cases[i].path);
        char *parent = lk_path_folder(cases[i].joined);
        expect_text(joined, cases[i].joined);
        expect_text(parent, cases[i].parent);
        free(joined);
        free(parent);
    }
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_new_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(a_file_is_replaced_wholly_or_not_at_all),
        IN_FOLDER(a_large_file_is_read_whole),
        IN_FOLDER(a_missing_file_gets_a_hint),
        IN_FOLDER(folders_are_made_with_their_parents),
        UNIT_TEST(paths_join_and_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
