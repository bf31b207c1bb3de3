/* The reports and pictures of nncc. */
#ifndef NNCC_TOOLS_REPORT_REPORT_H
#define NNCC_TOOLS_REPORT_REPORT_H

#include "tools/driver/compile.h"
#include "tools/driver/output.h"
#include "tools/report/table.h"

typedef struct ReportOptions {
    bool analyze, gpu_compatibility, layerstats, check, list_ops;
    Format format;
    const char *drawing, *page; /* their paths */
} ReportOptions;

/* These set a ReportOptions. */
extern const Flag report_flags[];

bool reports_anything(const ReportOptions *options);
bool reports_need_model(const ReportOptions *options);
/* Reports import the model for themselves. `optimized` says that the user chose a back end. */
bool write_reports(Outputs *outputs, const CompileOptions *compile, const ReportOptions *options, bool optimized,
                   Error *err);
/* The page of a model that is compiled already. `kernels` is the table of -profile, or NULL. */
bool write_run_page(Outputs *outputs, const CompileOptions *compile, const char *path, const Module *m,
                    const Table *kernels, Error *err);

#endif
