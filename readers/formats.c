#include "readers/formats.h"

static const lk_format_def *const formats[] = {
    &lk_format_cbf,       //
    &lk_format_csv,       //
    &lk_format_ctf,       //
    &lk_format_htk,       //
    &lk_format_idx,       //
    &lk_format_images,    //
    &lk_format_mlf,       //
    &lk_format_npy,       //
    &lk_format_synthetic, //
    &lk_format_tokens,    //
    &lk_format_tsv,       //
};

static const lk_option format_option[] = {
    {"format", LK_OPTION_TEXT, NULL, "the source's format"},
    {0},
};

static const lk_option common_options[] = {
    {"max_errors", LK_OPTION_WHOLE, "null", "so many bad records are skipped; by default data's"},
    {0},
};

static const char *name_at(size_t index)
{
    return formats[index]->name;
}

static lk_variant variant_of(const lk_format_def *format)
{
    return (lk_variant){format->name, {format_option, format->options, common_options}};
}

lk_variant lk_source_variant(size_t index)
{
    return index < LK_COUNT(formats) ? variant_of(formats[index]) : (lk_variant){0};
}

lk_status lk_format_of(const lk_attr *source, const lk_format_def **format)
{
    size_t index;
    LK_TRY(lk_options_select(source, "format", "source", name_at, LK_COUNT(formats), &index));
    *format = formats[index];
    return LK_OK;
}

lk_status lk_sources_check(lk_attr *sources)
{
    for (size_t i = 0; i < lk_attr_count(sources); i++) {
        lk_attr *source = lk_attr_item(sources, i);
        const lk_format_def *format;
        LK_TRY(lk_format_of(source, &format));
        lk_variant variant = variant_of(format);
        LK_TRY(lk_options_check_all(source, variant.tables,
                                    lk_phrase_of("the %s source", format->name).text));
        if (format->check)
            LK_TRY(format->check(source));
    }
    return LK_OK;
}
