/* Writes and reads the dates of HTTP, whatever the locale and the time zone are. */
#include "date.h"

#include <string.h>

enum { DAY_S = 24 * 60 * 60 };
static const int64_t last_second = INT64_C(253402300799); /* Of the year 9999. */

static const char weekdays[7][4] = {"Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"};
static const char months[12][4] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                   "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};

struct date {
    int year, month, day, hour, minute, second; /* Only `day` begins at 1. */
};

static int leap_years_before(int year)
{
    return (year - 1) / 4 - (year - 1) / 100 + (year - 1) / 400;
}

/* The days from 1970 to the start of a month. Month 12 is the January that follows. */
static int64_t days_before(int year, int month)
{
    static const short in_year[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    int leap_days = leap_years_before(month < 2 ? year : year + 1) - leap_years_before(1970);
    return (int64_t)(year - 1970) * 365 + leap_days + in_year[month];
}

static void put_digits(char *out, int count, int64_t number)
{
    for (; count > 0; number /= 10)
        out[--count] = (char)('0' + number % 10);
}

void sley__web_date_format(char out[SLEY__WEB_DATE_TEXT], int64_t seconds)
{
    seconds = seconds < 0 ? 0 : seconds > last_second ? last_second : seconds;
    int64_t days = seconds / DAY_S;
    int year = 1970 + (int)(days / 366), month = 0;
    while (days_before(year + 1, 0) <= days)
        year++;
    while (days_before(year, month + 1) <= days)
        month++;

    memcpy(out, "www, dd mmm yyyy hh:mm:ss GMT", SLEY__WEB_DATE_TEXT);
    memcpy(out, weekdays[days % 7], 3);
    put_digits(out + 5, 2, days - days_before(year, month) + 1);
    memcpy(out + 8, months[month], 3);
    put_digits(out + 12, 4, year);
    put_digits(out + 17, 2, seconds % DAY_S / 3600);
    put_digits(out + 20, 2, seconds % 3600 / 60);
    put_digits(out + 23, 2, seconds % 60);
}

static int *field_of(struct date *date, char letter)
{
    switch (letter) {
    case 'y':
        return &date->year;
    case 'd':
    case '_':
        return &date->day;
    case 'h':
        return &date->hour;
    case 'm':
        return &date->minute;
    case 's':
        return &date->second;
    default:
        return NULL;
    }
}

/* In `form`, a small letter is a digit of that field, '_' a digit of the day or a space, and '*' a
 * month's name. */
static bool match(struct date *date, const char *text, const char *form)
{
    *date = (struct date){0};
    for (; *form; form++) {
        int *field = field_of(date, *form);
        if (*form == '*') {
            while (strncmp(text, months[date->month], 3) != 0)
                if (++date->month == 12)
                    return false;
            text += 3;
        } else if (field && *text >= '0' && *text <= '9') {
            *field = *field * 10 + (*text++ - '0');
        } else if (*form == '_' ? *text == ' ' : !field && *text == *form) {
            text++;
        } else {
            return false;
        }
    }
    return *text == '\0';
}

bool sley__web_date_parse(int64_t *seconds, const char *text)
{
    struct date d;
    text += strcspn(text, ", "); /* The weekday adds nothing. */
    if (match(&d, text, ", dd-*-yy hh:mm:ss GMT"))
        d.year += d.year < 70 ? 2000 : 1900;
    else if (!match(&d, text, ", dd * yyyy hh:mm:ss GMT") &&
             !match(&d, text, " * _d hh:mm:ss yyyy"))
        return false;

    int64_t days = days_before(d.year, d.month) + d.day - 1;
    if (d.day == 0 || days >= days_before(d.year, d.month + 1) || d.hour > 23 || d.minute > 59 ||
        d.second > 60)
        return false;
    *seconds = days * DAY_S + d.hour * 3600 + d.minute * 60 + d.second;
    return true;
}
