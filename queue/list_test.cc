#include "weft/queue/list.h"

#include <array>
#include <list>
#include <random>
#include <utility>
#include <vector>

#include "gtest/gtest.h"

namespace weft {
namespace {

struct Other;
struct Item : ListNode<>, ListNode<Other> {};

template <typename Tag>
std::list<Item*> Contents(List<Item, Tag>& list) {
  std::list<Item*> contents;
  for (Item& item : list) contents.push_back(&item);
  return contents;
}

TEST(List, MatchesAModel) {
  std::mt19937 random(1);
  std::vector<Item> items(24);
  std::array<List<Item>, 2> lists;
  std::array<std::list<Item*>, 2> models;
  for (int step = 0; step < 20'000; ++step) {
    const size_t side = random() % 2;
    List<Item>& list = lists[side];
    std::list<Item*>& model = models[side];
    Item& item = items[random() % items.size()];
    const unsigned action = random() % 16;
    if (action == 0) {
      list.Splice(lists[1 - side]);
      model.splice(model.end(), models[1 - side]);
    } else if (action < 4) {
      ASSERT_EQ(list.PopFront(), model.empty() ? nullptr : model.front());
      if (!model.empty()) model.pop_front();
    } else if (item.ListNode<>::linked()) {
      item.ListNode<>::Unlink();
      ASSERT_EQ(models[0].remove(&item) + models[1].remove(&item), 1U);
    } else if (action % 2 == 0) {
      list.PushBack(item);
      model.push_back(&item);
    } else {
      list.PushFront(item);
      model.push_front(&item);
    }
    ASSERT_EQ(Contents(lists[0]), models[0]);
    ASSERT_EQ(Contents(lists[1]), models[1]);
    ASSERT_EQ(list.back(), model.empty() ? nullptr : model.back());
  }
  for (Item& item : items) item.ListNode<>::Unlink();
}

TEST(List, TagsAreIndependent) {
  Item item;
  List<Item> first;
  List<Item, Other> second;
  first.PushBack(item);
  second.PushBack(item);
  List<Item> moved = std::move(first);
  EXPECT_EQ(moved.PopFront(), &item);
  EXPECT_EQ(second.PopFront(), &item);
}

TEST(ListDeathTest, MisuseNamesTheRule) {
  Item item;
  List<Item> list;
  list.PushBack(item);
  EXPECT_DEATH(list.PushBack(item), "one list at a time");
  EXPECT_DEATH(item.~Item(), "unlinked before it is destroyed");
  EXPECT_DEATH(list.~List(), "empty before it is destroyed");
  list.PopFront();
}

}  // namespace
}  // namespace weft
