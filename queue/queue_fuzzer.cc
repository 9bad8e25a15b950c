// Sequences of operations on each container, against the standard library's.

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <vector>

#include "weft/queue/inbox.h"
#include "weft/queue/list.h"
#include "weft/queue/timer_queue.h"
#include "weft/tools/fuzz/fuzz.h"

namespace weft {
namespace {

struct Item : ListNode<>, InboxNode {};
using Model = std::deque<Item*>;

void FuzzLists(fuzz::Input& input) {
  std::array<Item, 8> items;
  std::array<List<Item>, 2> lists;
  std::array<Model, 2> models;
  while (!input.empty()) {
    const size_t which = input.Below(2);
    List<Item>& list = lists[which];
    Model& model = models[which];
    Item& item = items[input.Below(items.size())];
    const size_t action = input.Below(5);
    if (action < 3) {
      WEFT_FUZZ_CHECK(item.linked() ==
                      (std::erase(models[0], &item) + std::erase(models[1], &item) > 0));
      item.Unlink();
    }
    if (action == 0) list.PushFront(item), model.push_front(&item);
    if (action == 1) list.PushBack(item), model.push_back(&item);
    if (action == 3) {
      WEFT_FUZZ_CHECK(list.PopFront() == (model.empty() ? nullptr : model.front()));
      if (!model.empty()) model.pop_front();
    }
    if (action == 4) {
      list.Splice(lists[1 - which]);
      for (Item* moved : std::exchange(models[1 - which], {})) model.push_back(moved);
    }
    WEFT_FUZZ_CHECK(std::ranges::equal(list, model, {}, [](Item& each) { return &each; }));
    WEFT_FUZZ_CHECK(list.back() == (model.empty() ? nullptr : model.back()));
  }
  for (Item& item : items) item.Unlink();
}

void FuzzInbox(fuzz::Input& input) {
  std::array<Item, 8> items;
  Inbox<Item> inbox;
  Model model;
  auto take = [&](Item& item) {
    WEFT_FUZZ_CHECK(!model.empty() && model.front() == &item);
    model.pop_front();
  };
  for (bool asleep = false; !input.empty();) {
    Item& item = items[input.Below(items.size())];
    const size_t action = input.Below(4);
    if (action == 0 && std::ranges::count(model, &item) == 0) {
      WEFT_FUZZ_CHECK(inbox.Push(item) == (asleep && model.empty()));
      model.push_back(&item);
    } else if (std::exchange(asleep, false)) {
      WEFT_FUZZ_CHECK(inbox.EndSleep() == !model.empty());
    } else if (action == 1) {
      asleep = inbox.TrySleep();
      WEFT_FUZZ_CHECK(asleep == model.empty());
    } else {
      asleep = action == 2;
      asleep ? inbox.DrainAndSleep(take) : inbox.Drain(take);
      WEFT_FUZZ_CHECK(model.empty());
    }
    WEFT_FUZZ_CHECK(inbox.empty() == model.empty());
  }
  inbox.Drain(take);
}

void FuzzTimers(fuzz::Input& input) {
  std::array<TimerNode, 16> nodes;
  TimerQueue queue;
  std::vector<TimerNode*> model;  // By deadline, then by insertion.
  uint64_t now = 0;
  auto later = [&] {
    const uint64_t step = input.Below(256);
    return now + std::min(step << input.Below(57), TimerQueue::kNever - 1 - now);
  };
  while (!input.empty()) {
    TimerNode& node = nodes[input.Below(nodes.size())];
    const size_t action = input.Below(4);
    if (action < 3) {
      WEFT_FUZZ_CHECK(node.queued() == (std::erase(model, &node) > 0));
      queue.Remove(node);
    }
    if (action < 2) {
      queue.Insert(node, later());
      model.insert(std::ranges::upper_bound(model, node.deadline(), {}, &TimerNode::deadline),
                   &node);
    }
    if (action == 3) {
      queue.CollectDue(now = later());
      for (; !model.empty() && model[0]->deadline() <= now; model.erase(model.begin())) {
        WEFT_FUZZ_CHECK(queue.PopDue() == model[0]);
      }
      WEFT_FUZZ_CHECK(queue.PopDue() == nullptr && queue.NextDeadline() > now);
    }
    WEFT_FUZZ_CHECK(queue.empty() == model.empty());
    WEFT_FUZZ_CHECK(model.empty() || queue.NextDeadline() <= model[0]->deadline());
  }
  for (TimerNode& node : nodes) queue.Remove(node);
}

}  // namespace
}  // namespace weft

WEFT_FUZZ(input) {
  std::array{weft::FuzzLists, weft::FuzzInbox, weft::FuzzTimers}[input.Below(3)](input);
}
