// A typed, intrusive, doubly linked list. Every operation is O(1) and none allocates.
//
//   struct Job : weft::ListNode<> { int id; };
//   weft::List<Job> jobs;
//   jobs.PushBack(job);
//   job.Unlink();  // Needs no reference to the list.
//
// An object joins several lists at once by deriving from one ListNode<Tag> for each.
//
// Threads: one at a time, for a list and its nodes together.
// Lifetime: the list owns nothing. Destroying a linked node or a non-empty list stops the program.

#ifndef WEFT_QUEUE_LIST_H_
#define WEFT_QUEUE_LIST_H_

#include <cstddef>
#include <iterator>

#include "weft/queue/require.h"

namespace weft {

template <typename Tag = void>
class ListNode {
 public:
  ListNode() = default;
  ListNode(const ListNode&) = delete;
  ListNode& operator=(const ListNode&) = delete;
  ~ListNode() { WEFT_REQUIRE(!linked(), "a list node must be unlinked before it is destroyed"); }

  bool linked() const { return next_ != nullptr; }

  // Leaves whichever list holds this node, if any.
  void Unlink() {
    if (!linked()) return;
    previous_->next_ = next_;
    next_->previous_ = previous_;
    next_ = nullptr;
  }

 private:
  template <typename, typename>
  friend class List;

  ListNode* next_ = nullptr;
  ListNode* previous_ = nullptr;
};

// T derives from ListNode<Tag>: publicly, or privately with this List as a friend.
template <typename T, typename Tag = void>
class List {
  using Node = ListNode<Tag>;

 public:
  // Stays valid until its own element is unlinked.
  class iterator {
   public:
    using iterator_category = std::forward_iterator_tag;
    using value_type = T;
    using difference_type = std::ptrdiff_t;
    using pointer = T*;
    using reference = T&;

    iterator() = default;
    T& operator*() const { return *Owner(node_); }
    T* operator->() const { return Owner(node_); }
    iterator& operator++() {
      node_ = node_->next_;
      return *this;
    }
    iterator operator++(int) {
      const iterator before = *this;
      ++*this;
      return before;
    }
    bool operator==(const iterator&) const = default;

   private:
    friend class List;
    explicit iterator(Node* node) : node_(node) {}
    Node* node_ = nullptr;
  };

  List() { Reset(); }
  List(List&& other) noexcept : List() { Splice(other); }
  List& operator=(List&&) = delete;
  ~List() {
    WEFT_REQUIRE(empty(), "a list must be empty before it is destroyed");
    head_.next_ = nullptr;
  }

  bool empty() const { return head_.next_ == &head_; }
  iterator begin() { return iterator(head_.next_); }
  iterator end() { return iterator(&head_); }

  // Null if the list is empty.
  T* front() const { return empty() ? nullptr : Owner(head_.next_); }
  T* back() const { return empty() ? nullptr : Owner(head_.previous_); }

  void PushFront(T& item) { Link(item, &head_, head_.next_); }
  void PushBack(T& item) { Link(item, head_.previous_, &head_); }

  // Null if the list is empty.
  T* PopFront() {
    if (empty()) return nullptr;
    Node* node = head_.next_;
    head_.next_ = node->next_;
    head_.next_->previous_ = &head_;
    node->next_ = nullptr;
    return Owner(node);
  }

  // Moves all of `other` to the back of this list.
  void Splice(List& other) {
    WEFT_REQUIRE(&other != this, "a list cannot be spliced into itself");
    if (other.empty()) return;
    other.head_.next_->previous_ = head_.previous_;
    other.head_.previous_->next_ = &head_;
    head_.previous_->next_ = other.head_.next_;
    head_.previous_ = other.head_.previous_;
    other.Reset();
  }

 private:
  static T* Owner(Node* node) { return static_cast<T*>(node); }

  static void Link(T& item, Node* previous, Node* next) {
    Node& node = item;
    WEFT_REQUIRE(!node.linked(), "a node can be in one list at a time");
    node.previous_ = previous;
    node.next_ = next;
    WEFT_INTERNAL_BEGIN_LINKING
    previous->next_ = next->previous_ = &node;
    WEFT_INTERNAL_END_LINKING
  }

  void Reset() { head_.next_ = head_.previous_ = &head_; }

  Node head_;
};

}  // namespace weft

#endif  // WEFT_QUEUE_LIST_H_
