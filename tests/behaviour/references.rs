//! Typed ids of other documents.

use atomdoc::{Result, bson::doc, prelude::*};
use serde_json::json;

use crate::support::fails;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "employees")]
struct Employee {
    #[serde(rename = "_id")]
    id: i64,
    #[document(tenant)]
    company: String,
    manager: Option<Ref<Employee>>,
    #[document(unique)]
    desk: Option<Ref<Desk>>,
    #[serde(default)]
    friends: Vec<Ref<Self>>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "desks")]
struct Desk {
    #[serde(rename = "_id", with = "as_text")]
    number: u16,
    owner: Option<Ref<Employee>>,
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "badges")]
struct Badge {
    #[serde(rename = "_id", skip_serializing_if = "Option::is_none")]
    id: Option<ObjectId>,
}

mod as_text {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(number: &u16, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(number)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u16, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(Error::custom)
    }
}

fn employee(id: i64, company: &str, manager: Option<i64>) -> Employee {
    let manager = manager.map(Ref::new);
    Employee { id, company: company.into(), manager, desk: None, friends: Vec::new() }
}

/// Employee 3's manager is of another company, and employee 4's does not exist.
async fn staff(db: &Database) -> Result<Repository<Employee>> {
    let all = db.repository::<Employee>().await?;
    let managers = [(1, None), (2, Some(1)), (3, Some(9)), (4, Some(8)), (5, Some(1))];
    all.all_tenants().insert_many(managers.map(|(id, boss)| employee(id, "a", boss))).await?;
    all.all_tenants().insert_one(&employee(9, "b", None)).await?;
    Ok(all.for_tenant("a"))
}

#[atomdoc::test]
async fn is_stored_as_the_id_itself(db: Database) -> Result<()> {
    let (staff, desks) = (staff(&db).await?, db.repository::<Desk>().await?);
    let desk = Desk { number: 12, owner: Some(Ref::new(2)) };
    desks.insert_one(&desk).await?;
    let seat = || Employee::update().set(Employee::DESK, Ref::to(&desk));
    staff.update_one(Ref::new(2), seat().push(Employee::FRIENDS, Ref::new(1))).await?;
    assert_eq!(
        staff.raw().find_one(doc! { "_id": 2 }).await?,
        Some(
            doc! { "_id": 2i64, "company": "a", "manager": 1i64, "desk": "12", "friends": [1i64] }
        )
    );

    let seated = staff.get(Employee::by_desk(Ref::to(&desk))).required().await?;
    assert_eq!(desks.get(seated.desk.unwrap()).await?.as_ref(), Some(&desk));
    assert_eq!(desks.load(seated.desk).await?[&Ref::new(12)], desk);
    assert_eq!(staff.count(Employee::FRIENDS.contains(Ref::new(1))).await?, 1);
    assert_eq!(staff.count(Employee::MANAGER.gt(Ref::new(1))).await?, 2);
    fails(staff.update_one(Ref::new(1), seat()).await, ErrorKind::DuplicateKey);
    Ok(())
}

#[test]
fn is_the_id_in_json() {
    let employee = Employee { desk: Some(Ref::new(12)), ..employee(2, "a", Some(1)) };
    let json = json!({ "_id": 2, "company": "a", "manager": 1, "desk": "12", "friends": [] });
    assert_eq!(serde_json::to_value(&employee).unwrap(), json);
    assert_eq!(serde_json::from_value::<Employee>(json).unwrap(), employee);

    let id = ObjectId::new();
    let json = serde_json::to_value(Ref::<Badge>::new(id)).unwrap();
    assert_eq!(json, serde_json::to_value(id).unwrap());
    assert_eq!(serde_json::from_value::<Ref<Badge>>(json).unwrap().into_id(), id);
    assert!(serde_json::from_value::<Ref<Badge>>(json!(null)).is_err());
}

#[atomdoc::test]
async fn loads_what_exists_within_the_tenant(db: Database) -> Result<()> {
    let staff = staff(&db).await?;
    let everyone = staff.find(Filter::all()).await?;
    let managers = staff.load(everyone.iter().flat_map(|one| &one.manager)).await?;
    assert_eq!(managers, [(Ref::new(1), employee(1, "a", None))].into());
    assert!(staff.load(&everyone[0].friends).await?.is_empty());
    Ok(())
}

#[atomdoc::test]
async fn joins_through_an_option_and_a_list(db: Database) -> Result<()> {
    let staff = staff(&db).await?;
    let friends = [2, 9, 2, 3].map(Ref::new).to_vec();
    staff.update_one(Ref::new(1), Employee::update().set(Employee::FRIENDS, friends)).await?;
    let source = staff.aggregate(Filter::all());
    for (rows, expected) in [
        (source.clone().join(&staff, Employee::MANAGER), vec![(2, 1), (5, 1)]),
        (source.clone().join(&staff, (Employee::ID, Employee::MANAGER)), vec![(1, 2), (1, 5)]),
        (source.clone().join(&staff, Employee::FRIENDS), vec![(1, 2), (1, 2), (1, 3)]),
        (source.join(&staff, (Employee::ID, Employee::FRIENDS)), vec![(2, 1), (3, 1)]),
    ] {
        let rows = rows.sort(left(Employee::ID).asc()).sort(right(Employee::ID).asc()).await?;
        assert_eq!(Vec::from_iter(rows.iter().map(|row| (row.left.id, row.right.id))), expected);
    }
    Ok(())
}

#[atomdoc::test]
async fn loads_and_joins_in_a_transaction_on_a_replica_set(db: Database) -> Result<()> {
    let staff = staff(&db).await?;
    db.transaction(async || {
        staff.insert_one(&employee(8, "a", None)).await?;
        assert_eq!(staff.load([Ref::new(8)]).await?.len(), 1);
        assert_eq!(staff.aggregate(Filter::all()).join(&staff, Employee::MANAGER).await?.len(), 3);
        Ok(())
    })
    .await
}
