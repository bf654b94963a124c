/* Writing a job's data as one file that is quick to read. */
#include "job/data_rig.h"
#include "readers/cbf.h"

static const lk_option convert_options[] = {
    {"split", LK_OPTION_TEXT, "train", "train, validation or test"},
    {"format", LK_OPTION_WORD, "cbf", "of the file", "cbf"},
    {0},
};

static lk_status write_split(void *path, const lk_dataset *data)
{
    return lk_cbf_write(data, path);
}

lk_status lk_job_convert(lk_job *job, const char *path, const char *options)
{
    if (!job || !path)
        return lk_fail(LK_ERR_ARGUMENT, "lk_job_convert: the job or the path is NULL");
    lk_attr *checked;
    LK_TRY(lk_options_read(options, convert_options, "a conversion of data", &checked));
    lk_status status =
        lk_job_use_split(job, lk_get_text(checked, "split"), "convert", write_split, (void *)path);
    lk_attr_free(checked);
    return status;
}
