//! A topic's id, which librdkafka knows and the `rdkafka` crate does not yet pass on.

#![expect(unsafe_code, reason = "calls librdkafka's DescribeTopics")]

use std::ffi::CString;
use std::ptr::{self, NonNull};
use std::time::Duration;

use rdkafka::bindings as c;
use rdkafka::client::{Client, ClientContext};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::RDKafkaRespErr;

#[derive(Clone, Copy)]
pub(super) struct Topic {
    /// A topic that is deleted and made again has another. It is zero before Kafka 2.8.
    pub(super) id: u128,
    pub(super) partitions: usize,
}

/// Asks a broker, never the client's cache. It blocks.
pub(super) fn describe(
    client: &Client<impl ClientContext>,
    name: &str,
    timeout: Duration,
) -> Result<Topic, RDKafkaErrorCode> {
    let name = CString::new(name).map_err(|_| RDKafkaErrorCode::InvalidTopic)?;
    // SAFETY: `client` and `name` outlive the calls. Each object is freed once, by its `Owned`, and
    // before the client. The options may be null. A reply to a destroyed queue is discarded.
    let reply = unsafe {
        let names = c::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
        let names = Owned::new(names, c::rd_kafka_TopicCollection_destroy)?;
        let queue = Owned::new(
            c::rd_kafka_queue_new(client.native_ptr()),
            c::rd_kafka_queue_destroy,
        )?;
        c::rd_kafka_DescribeTopics(client.native_ptr(), names.get(), ptr::null(), queue.get());
        let reply = c::rd_kafka_queue_poll(queue.get(), timeout.as_millis() as i32);
        Owned::new(reply, c::rd_kafka_event_destroy)?
    };
    // SAFETY: every pointer is into `reply`, which lives to the end, and those that can be null or
    // empty are checked first.
    unsafe {
        check(c::rd_kafka_event_error(reply.get()))?;
        let result = c::rd_kafka_event_DescribeTopics_result(reply.get());
        if result.is_null() {
            return Err(RDKafkaErrorCode::BadMessage);
        }
        let (mut count, mut partitions) = (0, 0);
        let topics = c::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        if count != 1 {
            return Err(RDKafkaErrorCode::BadMessage);
        }
        check(c::rd_kafka_error_code(c::rd_kafka_TopicDescription_error(
            *topics,
        )))?;
        c::rd_kafka_TopicDescription_partitions(*topics, &mut partitions);
        let id = c::rd_kafka_TopicDescription_topic_id(*topics);
        let high = c::rd_kafka_Uuid_most_significant_bits(id).cast_unsigned();
        let low = c::rd_kafka_Uuid_least_significant_bits(id).cast_unsigned();
        Ok(Topic {
            id: u128::from(high) << 64 | u128::from(low),
            partitions,
        })
    }
}

fn check(code: RDKafkaRespErr) -> Result<(), RDKafkaErrorCode> {
    match code.into() {
        RDKafkaErrorCode::NoError => Ok(()),
        error => Err(error),
    }
}

/// One of librdkafka's objects, and the function that frees it.
struct Owned<T>(NonNull<T>, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// # Safety
    ///
    /// `object` is null, as a poll that timed out returns, or `destroy` may be called on it once.
    unsafe fn new(
        object: *mut T,
        destroy: unsafe extern "C" fn(*mut T),
    ) -> Result<Self, RDKafkaErrorCode> {
        let object = NonNull::new(object).ok_or(RDKafkaErrorCode::OperationTimedOut)?;
        Ok(Self(object, destroy))
    }

    fn get(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the caller of `new` vouched for it.
        unsafe { self.1(self.get()) }
    }
}
