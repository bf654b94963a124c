/* Messages: their parts, their hints, and the encodings of the text that they quote. */
#include "base/encoding.h"
#include "base/span.h"
#include "tests/unit/support/check.h"

static void every_encoding_becomes_utf8(void **state)
{
#define BYTES(literal) literal, sizeof(literal) - 1
    static const struct {
        const char *name, *bytes;
        size_t size;
        const char *want; /* NULL if it is refused */
    } cases[] = {
        {"UTF-8", BYTES("x\xc3\xa9"), "xé"},
        {"UTF-8 with a mark", BYTES("\xef\xbb\xbfx\xc3\xa9"), "xé"},
        {"only a mark", BYTES("\xef\xbb\xbf"), ""},
        {"UTF-16LE with a mark", BYTES("\xff\xfex\0\xac\x20"), "x€"},
        {"UTF-16BE with a mark", BYTES("\xfe\xff\0x\x20\xac"), "x€"},
        {"UTF-16LE", BYTES("x\0\x3d\xd8\x00\xde"), "x\xf0\x9f\x98\x80"},
        {"UTF-16BE", BYTES("\0x\0\xe9"), "xé"},
        {"Windows-1252", BYTES("\x80\x80\xe9"), "€€é"},
        {"one byte of it", BYTES("\xe9"), "é"},
        {"lines of either", BYTES("\xe9\r\xc3\xa9\n"), "é\ré\n"},
        {"what only looks like UTF-8", BYTES("\xc0\xa9"), "À©"},
        {"UTF-32", BYTES("\xff\xfe\0\0x\0\0\0"), "x"},
        {"gzip of UTF-16",
         BYTES("\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\xfb\xff\xaf\x82\xe1\x25\x03\x00\x85\x24"
               "\x35\x83\x06\x00\x00\x00"),
         "xé"},
        {"nothing", BYTES(""), ""},
        {"half a UTF-16 character", BYTES("\xff\xfex"), NULL},
        {"no known encoding", BYTES("x\x81"), NULL},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s", cases[i].name);
        lk_bytes text = {0};
        expect_ok(lk_bytes_append(&text, cases[i].bytes, cases[i].size));
        if (cases[i].want) {
            expect_ok(lk_text_to_utf8(&text, 100));
            expect_text(text.items, cases[i].want);
            expect_true(text.count == strlen(cases[i].want));
        } else {
            expect_failure(lk_text_to_utf8(&text, 100), LK_ERR_DATA, "save it as UTF-8");
        }
        free(text.items);
    }
}

static void a_piece_may_end_inside_a_character(void **state)
{
    static const char wide[] = "x\0\x3d\xd8\x00\xde";
    lk_transcoder *transcoder;
    lk_bytes text = {0};
    (void)state;
    expect_ok(lk_transcoder_open(lk_wide_encoding(wide, 4), &transcoder));
    for (size_t i = 0; i < sizeof wide; i++)
        expect_ok(lk_transcode(transcoder, wide + i, i + 1 < sizeof wide, &text));
    expect_text(text.items, "x\xf0\x9f\x98\x80");
    lk_transcoder_close(transcoder);
    free(text.items);
}

static void lines_end_in_any_way(void **state)
{
    static const char text[] = "a\nb\r\nc\r\rd\0\xe9\n\nf";
    lk_phrase seen = {""};
    (void)state;
    for (lk_span rest = {text, text + sizeof text - 1}; rest.at < rest.end;)
        lk_phrase_add(&seen, "[%s]", lk_span_phrase(lk_take_line(&rest)).text);
    expect_text(seen.text, "[a][b][c][][d\\x00\\xe9][][f]");
}

static void a_hint_names_the_nearest_or_else_all(void **state)
{
    static const char *const names[] = {"rate", "relu", "momentum", "max_pool"};
    static const struct {
        const char *wrong, *hint;
    } cases[] = {
        {"rael", "choose from rate, relu, momentum, max_pool"},
        {"", "choose from rate, relu, momentum, max_pool"},
        {"rtae", "did you mean 'rate'?"},
        {"ReLU", "did you mean 'relu'?"},
        {"momentom", "did you mean 'momentum'?"},
        {"maxpool", "did you mean 'max_pool'?"},
        {"pool", "did you mean 'max_pool'?"},
        {"learning_rate", "did you mean 'rate'?"},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("'%s'", cases[i].wrong);
        lk_hint hint = {.wrong = cases[i].wrong};
        for (size_t k = 0; k < LK_COUNT(names); k++)
            lk_hint_offer(&hint, names[k]);
        expect_text(lk_hint_text(&hint).text, cases[i].hint);
    }
    expect_text(lk_hint_text(&(lk_hint){.wrong = "x"}).text, "there are none here");
}

static void numbers_read_well(void **state)
{
    (void)state;
    expect_text(lk_count_text(999).text, "999");
    expect_text(lk_count_text(1002003).text, "1,002,003");
    expect_text(lk_count_text(INT64_MAX).text, "9,223,372,036,854,775,807");
    expect_text(lk_bytes_text(1023).text, "1023 bytes");
    expect_text(lk_bytes_text(INT64_C(3) << 29).text, "1.5 GiB");
    expect_text(lk_bytes_text(lk_size_mul(INT64_MAX, 2)).text, "over 2.0 EiB");
    expect_text(lk_shape_text(&(lk_shape){0}).text, "[]");
    expect_text(lk_real_text(0.1).text, "0.1");
}

/* Whatever the offset, the cut leaves whole characters. */
static void a_long_phrase_ends_in_dots(void **state)
{
    (void)state;
    for (int offset = 0; offset < 3; offset++) {
        lk_phrase phrase = lk_phrase_of("%.*s", offset, "xx");
        for (int i = 0; i < 200; i++)
            lk_phrase_add(&phrase, "€");
        size_t kept = strcspn(phrase.text, ".");
        set_row("offset %d keeps %zu bytes", offset, kept);
        expect_true(kept > 390 && (kept - (size_t)offset) % 3 == 0);
        expect_true(strlen(phrase.text) >= kept + 3);
        expect_true(strspn(phrase.text + kept, ".") == strlen(phrase.text + kept));
    }
}

static void a_long_message_keeps_whole_characters(void **state)
{
    (void)state;
    for (int offset = 0; offset < 3; offset++) {
        lk_bytes text = {0};
        expect_ok(lk_bytes_append(&text, "xx", (size_t)offset));
        for (int i = 0; i < LK_MESSAGE_SIZE; i++)
            expect_ok(lk_bytes_append(&text, "€", 3));
        lk_error_set(NULL, "%s", text.items);
        expect_true((int)strlen(lk_last_error()) ==
                    offset + (LK_MESSAGE_SIZE - 1 - offset) / 3 * 3);
        free(text.items);
    }
}

static void the_innermost_place_leads_a_message(void **state)
{
    (void)state;
    expect_true(lk_fail(LK_ERR_DATA, "cause %d", 1) == LK_ERR_DATA);
    lk_error_add_context("f:2", "inner");
    lk_error kept;
    lk_error_keep(&kept, LK_ERR_DATA);
    lk_error_set(NULL, "after %s", lk_last_error());
    expect_text(lk_last_error(), "after f:2: inner: cause 1");
    expect_true(lk_error_raise(&kept) == LK_ERR_DATA);
    lk_error_add_context("f:1", "outer");
    expect_text(lk_last_error(), "f:2: outer: inner: cause 1");

    lk_error_set("f:3", "%*s", 2 * LK_MESSAGE_SIZE, "");
    lk_error_add_context(NULL, "context");
    expect_true(strncmp(lk_last_error(), "f:3: context: ", 14) == 0);
    expect_true(strlen(lk_last_error()) == LK_MESSAGE_SIZE - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(every_encoding_becomes_utf8),
        UNIT_TEST(a_piece_may_end_inside_a_character),
        UNIT_TEST(lines_end_in_any_way),
        UNIT_TEST(a_hint_names_the_nearest_or_else_all),
        UNIT_TEST(numbers_read_well),
        UNIT_TEST(a_long_phrase_ends_in_dots),
        UNIT_TEST(a_long_message_keeps_whole_characters),
        UNIT_TEST(the_innermost_place_leads_a_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
