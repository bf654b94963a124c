/** Statuses, error messages and the library's version. */
#ifndef LOCKSTEP_STATUS_H
#define LOCKSTEP_STATUS_H

#ifdef __cplusplus
#define LK_API extern "C" __attribute__((visibility("default")))
#else
#define LK_API __attribute__((visibility("default")))
#endif

/** Later releases may add values. */
typedef enum lk_status {
    LK_OK = 0,
    LK_ERR_ARGUMENT = 1,    /**< A bad argument, option or job. */
    LK_ERR_SHAPE = 2,       /**< Shapes or value types that do not fit. */
    LK_ERR_DATA = 3,        /**< A data or model file that is missing or malformed. */
    LK_ERR_NOMEM = 4,       /**< Not enough host or device memory. */
    LK_ERR_MISMATCH = 5,    /**< Two things that must agree do not: ranks, or a job and its run. */
    LK_ERR_IO = 6,          /**< A file or folder cannot be written. */
    LK_ERR_DEVICE = 7,      /**< A device is absent, or failed. */
    LK_ERR_COMM = 8,        /**< The transport failed. The communicator can only be destroyed. */
    LK_ERR_TIMEOUT = 9,     /**< A wait passed its deadline. Likewise. */
    LK_ERR_NON_FINITE = 10, /**< A loss or gradient is infinite or not a number. */
    LK_INTERRUPTED = 11     /**< Stopped on request, with a checkpoint. */
} lk_status;

/** The message of this thread's latest failure. Valid until its next call into the library. */
LK_API const char *lk_last_error(void);

/** The library's version, as "MAJOR.MINOR.PATCH". */
LK_API const char *lk_version(void);

#endif
