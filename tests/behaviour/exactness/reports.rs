//! Joins and groups over ids in unusual places and forms.

use atomdoc::{Result, bson::doc, prelude::*};

use crate::support::seeded;

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "customers")]
struct Customer {
    #[serde(rename = "_id")]
    id: i64,
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "tours")]
struct Tour {
    #[serde(rename = "_id")]
    id: i64,
    groups: Vec<Vec<Ref<Customer>>>,
    guides: Option<Vec<Ref<Customer>>>,
}

#[atomdoc::test]
async fn a_join_follows_references_in_lists_of_lists(db: Database) -> Result<()> {
    let customers = seeded::<Customer>(&db, (1..5_i64).map(|id| doc! { "_id": id })).await?;
    let tours = seeded::<Tour>(&db, [doc! { "_id": 1_i64, "groups": [[3, 1], [2]] }]).await?;
    let forward = tours.aggregate(Filter::all()).join(&customers, Tour::GROUPS).await?;
    assert_eq!(Vec::from_iter(forward.iter().map(|row| row.right.id)), [3, 1, 2]);
    let by_id = customers.aggregate(Filter::all()).sort(Customer::ID.asc());
    let backward = by_id.join(&tours, (Customer::ID, Tour::GROUPS)).await?;
    assert_eq!(Vec::from_iter(backward.iter().map(|row| row.left.id)), [1, 2, 3]);
    Ok(())
}

#[atomdoc::test]
async fn none_pairs_with_no_list_of_references(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "visits")]
    struct Visit {
        customer: Option<Customer>,
    }
    let visits = [doc! { "customer": null }, doc! { "customer": { "_id": 1_i64 } }];
    let visits = seeded::<Visit>(&db, visits).await?;
    let tours = [
        doc! { "_id": 1, "groups": [], "guides": null },
        doc! { "_id": 2, "groups": [], "guides": [1] },
    ];
    let tours = seeded::<Tour>(&db, tours).await?;
    let on = (Visit::CUSTOMER.dot(Customer::ID), Tour::GUIDES);
    let pairs = visits.aggregate(Filter::all()).join(&tours, on).await?;
    assert_eq!(Vec::from_iter(pairs.iter().map(|row| row.right.id)), [2]);
    Ok(())
}

#[atomdoc::test]
async fn ids_that_are_empty_or_text_keep_their_place_in_a_group(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "tasks")]
    struct Task {
        #[serde(with = "atomdoc::object_id")]
        owner: String,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
    struct Owners {
        #[serde(with = "atomdoc::object_id")]
        first: String,
        #[serde(with = "atomdoc::object_id")]
        last: String,
        count: i64,
    }
    let (low, high) = (ObjectId::from_bytes([1; 12]), "f".repeat(24));
    let stored = [doc! { "owner": null }, doc! { "owner": low }, doc! { "owner": &high }];
    let tasks = seeded::<Task>(&db, stored).await?;
    assert_eq!(tasks.distinct(Task::OWNER, Filter::all()).await?, ["", &low.to_hex(), &high]);
    let group = Group::new().min(Owners::FIRST, Task::OWNER).max(Owners::LAST, Task::OWNER);
    let owners =
        tasks.aggregate(Filter::all()).group(group.count_distinct(Owners::COUNT, Task::OWNER));
    assert_eq!(owners.await?, [Owners { first: String::new(), last: high, count: 3 }]);
    Ok(())
}
