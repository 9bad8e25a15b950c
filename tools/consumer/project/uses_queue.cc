#include <cstdio>

#include "weft/queue/list.h"

struct Word : weft::ListNode<> {
  const char* text;
};

int main() {
  Word first{.text = "queue "};
  Word second{.text = "works\n"};
  weft::List<Word> words;
  words.PushBack(second);
  words.PushFront(first);
  while (const Word* word = words.PopFront()) std::fputs(word->text, stdout);
}
