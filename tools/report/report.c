/* The flags that ask for reports. */
#include "tools/report/report.h"

const Flag report_flags[] = {{0}};

bool reports_anything(const ReportOptions *options)
{
    return options->list_ops;
}

bool reports_need_model(const ReportOptions *options)
{
    return !options->list_ops;
}

bool write_reports(Outputs *outputs, const CompileOptions *compile, const ReportOptions *options, bool optimized,
                   Error *err)
{
    (void)outputs, (void)compile, (void)options, (void)optimized;
    return !err->failed;
}
