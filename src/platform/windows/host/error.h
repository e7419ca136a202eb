/* Translates the errors of Windows and of Winsock to negative errno values. */
#ifndef SLEY_PLATFORM_WINDOWS_HOST_ERROR_H
#define SLEY_PLATFORM_WINDOWS_HOST_ERROR_H

/* Gives -EIO for an error that has no counterpart. */
int sley__errno_of(unsigned long error);

/* The same for the calling thread's last error, which Winsock sets too. */
int sley__last_error(void);

/* The same for a status of the native API. */
int sley__errno_of_status(long status);

/* Logs that Windows lacks `what`, and gives -ENOTSUP. */
int sley__lacks(const char *what);

#endif
