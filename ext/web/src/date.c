/* Writes times as HTTP's Date header has them. */
#include "protocol.h"

enum { DAY = 24 * 60 * 60 };

static unsigned days_in_year(unsigned year)
{
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) ? 366 : 365;
}

static unsigned days_in_month(unsigned month, unsigned year)
{
    static const unsigned char days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return days[month] + (month == 1 ? days_in_year(year) - 365 : 0);
}

const char *sley__web_date_set(sley__web_date *date, sley_ns utc)
{
    static const char weekdays[][4] = {"Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"};
    static const char months[][4] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                     "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
    int64_t second = utc > 0 ? utc / SLEY_S(1) : 0;
    if (second == date->second && date->text[0])
        return date->text;
    date->second = second;

    unsigned days = (unsigned)(second / DAY), time = (unsigned)(second % DAY);
    unsigned year = 1970, month = 0, day = days;
    for (; day >= days_in_year(year); year++)
        day -= days_in_year(year);
    for (; day >= days_in_month(month, year); month++)
        day -= days_in_month(month, year);
    (void)snprintf(date->text, sizeof date->text, "%.3s, %02u %.3s %04u %02u:%02u:%02u GMT",
                   weekdays[days % 7], (day + 1) % 32, months[month], year % 10000,
                   time / 3600 % 24, time / 60 % 60, time % 60);
    return date->text;
}
