/* What the firmware needs of its board. */
#ifndef BOARD_H
#define BOARD_H

void print(const char *text);
void print_number(unsigned number);
/* The most bytes of stack that have been in use. */
unsigned stack_used(void);

#endif
